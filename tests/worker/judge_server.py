"""An OpenAI-compatible server on loopback. The first action of a transcript says how it should behave."""

import json
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GOOD = json.dumps({"reason": "brisk", "score": 0.75})


class JudgeServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = defaultdict(list)
        self.refused = set()
        """The cases that it refuses, for as long as they are here."""
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        wish = json.loads(body["messages"][-1]["content"])["steps"][1]["action"].get("extra") or {"case": "plain"}
        requests, key = self.server.requests[wish["case"]], self.headers["Authorization"]
        requests.append({"at": time.monotonic(), "key": key, **body})
        if wish["case"] == "silent":
            self.server.closing.wait()
        elif wish["case"] == "busy" and len(requests) == 1:
            self._send(429, {"error": {"message": "slow down"}}, {"Retry-After": "2"})
        elif wish["case"] in self.server.refused:
            self._send(400, {"error": {"message": "not now"}})
        elif "status" in wish:
            self._send(wish["status"], {"error": {"message": f"no, {key}"}}, {"Retry-After": "0.01"})
        else:
            self._send(200, {"choices": [{"message": {"role": "assistant", "content": wish.get("reply", GOOD)}}]})

    def _send(self, status, body, headers=None):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
