"""An OpenAI-compatible server on loopback whose answers a test chooses."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def right_answer(request):
    """Solves the `add` task of the sums environment."""
    question = [each["content"] for each in request["messages"] if each["content"].startswith("add:")][-1]
    return json.dumps({"answer": sum(map(int, re.findall(r"\d+", question)))})


def completion(content=None, finish_reason="stop", *, choice=None, top=None, **message):
    """A whole body. `choice` and `top` add to its choice and to itself, and other keywords to its message."""
    message = {"role": "assistant", "content": content, **message}
    choices = [{"index": 0, "finish_reason": finish_reason, "message": message, **(choice or {})}]
    return {"choices": choices, "usage": {"prompt_tokens": 10, "completion_tokens": 2}, **(top or {})}


class FakeModel(ThreadingHTTPServer):
    """`answer(request)` gives the model's text, an HTTP status, a whole body, or a status and a body.

    A body is bytes, or JSON data such as `completion` makes.
    """

    def __init__(self, answer=right_answer, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.answer = answer
        self.requests = []
        self.url = f"http://{host}:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """A killed client is no news."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"authorization": self.headers["Authorization"]})
        answer = self.server.answer(request)
        if isinstance(answer, int):
            answer = answer, {"error": {"message": f"no: {self.headers['Authorization']}"}}
        elif isinstance(answer, str):
            answer = completion(answer)
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
