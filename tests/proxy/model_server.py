"""A chat server that answers in the shapes of vLLM, SGLang and OpenAI, and notes each token that it samples.

The model's name chooses the shape. The model calls its first tool twice, and a third time in the next turn, and then
says that it is done. Its tokens are bytes, and its template writes a reply just as it was sampled.
"""

import itertools
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

END = 256
OPENAI_FIELDS = {"model", "messages", "tools", "n", "stream", "stream_options", "logprobs", "top_logprobs"}


class Sample(NamedTuple):
    message: dict
    prompt: list
    ids: list
    logprobs: list


def tokens_of(message):
    calls = [
        f"<call>{each['function']['name']}{each['function']['arguments']}" for each in message.get("tool_calls", [])
    ]
    return [*"".join([message.get("content") or "", *calls]).encode(), END]


def prompt_of(messages):
    turns = ([*f"<{each['role']}>".encode(), *tokens_of(each)] for each in messages)
    return [*itertools.chain(*turns), *b"<assistant>"]


def refusal_of(request):
    """The status and the body, if that kind of server refuses a field of the request."""
    kind, unknown = request["model"], sorted(request.keys() - OPENAI_FIELDS)
    if kind in ("openai", "reasoning") and unknown:
        return 400, {"error": {"message": f"Unknown parameter: '{unknown[0]}'.", "code": "unknown_parameter"}}
    if kind == "reasoning" and request.get("logprobs"):
        return 403, {"error": {"message": "You are not allowed to request logprobs from this model"}}
    if kind == "terse" and (unknown or request.get("logprobs")):
        return 400, {"error": {"message": "Invalid request."}}
    if kind == "sglang" and request.get("stream") and request.get("return_token_ids"):
        return 400, {"object": "error", "message": "return_token_ids is not supported with streaming", "code": 400}
    return None


def logprobs_of(request, sample, start=0, stop=None):
    if not request.get("logprobs") or request["model"] == "deaf":
        return None
    return {"content": [{"token": "", "logprob": each, "top_logprobs": []} for each in sample.logprobs[start:stop]]}


def usage_of(samples):
    prompt, sampled = len(samples[0].prompt), sum(len(each.ids) for each in samples)
    return {"prompt_tokens": prompt, "completion_tokens": sampled, "total_tokens": prompt + sampled}


def finish_of(sample):
    return "tool_calls" if "tool_calls" in sample.message else "stop"


def whole(request, samples):
    kind = request["model"] if request.get("return_token_ids") else None
    body = {"id": "c", "object": "chat.completion", "choices": [], "usage": usage_of(samples)}
    for index, sample in enumerate(samples):
        choice = {"index": index, "message": sample.message, "finish_reason": finish_of(sample)}
        choice["logprobs"] = logprobs_of(request, sample)
        if kind == "vllm":
            body["prompt_token_ids"], choice["token_ids"] = sample.prompt, sample.ids
        if kind == "sglang":
            choice |= {"prompt_token_ids": sample.prompt, "response_token_ids": sample.ids}
        body["choices"].append(choice)
    return body | ({"metadata": {"weight_version": "7"}} if request["model"] == "sglang" else {})


def deltas_of(message):
    def pieces(text):
        return [text[at : at + 4] for at in range(0, len(text), 4)]

    yield from ({name: each} for name in ("reasoning_content", "content") for each in pieces(message.get(name) or ""))
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def choice_chunks(request, index, sample):
    """Each delta has one token, and the last chunk has the rest, as when a parser has held tokens back."""
    has_ids = request["model"] == "vllm" and request.get("return_token_ids")
    first = {"choices": [{"index": index, "delta": {"role": "assistant", "content": ""}, "logprobs": None}]}
    yield first | ({"prompt_token_ids": sample.prompt} if has_ids else {})
    for at, delta in enumerate([*deltas_of(sample.message), {}]):
        stop = at + 1 if delta else None
        choice = {"index": index, "delta": delta, "logprobs": logprobs_of(request, sample, at, stop)}
        choice["finish_reason"] = None if delta else finish_of(sample)
        yield {"choices": [choice | ({"token_ids": sample.ids[at:stop]} if has_ids else {})]}


def chunks(request, samples):
    side_by_side = itertools.zip_longest(*(choice_chunks(request, *each) for each in enumerate(samples)))
    found = list(filter(None, itertools.chain(*side_by_side)))
    if request["model"] == "sglang" and request.get("return_output_ids_in_sglext"):
        ids = {"input_ids": samples[0].prompt, "output_ids": [each.ids for each in samples]}
        found.append({"choices": [], "sglext": ids})
    if request.get("stream_options", {}).get("include_usage"):
        found.append({"choices": [], "usage": usage_of(samples)})
    return [{"id": "c", "object": "chat.completion.chunk", **each} for each in found]


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}/v1"
        self.requests = []
        self.headers = []
        self.samples = []
        self.script = deque()
        """Functions of a `Handler`, which answer the next requests in the model's place."""
        self._numbers = itertools.count()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def sample(self, request):
        number, turn = next(self._numbers), sum(each["role"] == "assistant" for each in request["messages"])
        message = {"role": "assistant", "content": f"Reply {number} is done ✓"}
        if request.get("tools") and turn < 2:
            function = {"name": request["tools"][0]["function"]["name"], "arguments": '{"inc": 1}'}
            calls = [{"id": f"call-{number}-{at}", "type": "function", "function": function} for at in range(2 - turn)]
            message |= {"content": f"Reply {number} counts.", "tool_calls": calls}
        if not request.get("tools"):
            message["reasoning_content"] = "Hm, well."
        ids = tokens_of(message)
        sample = Sample(message, prompt_of(request["messages"]), ids, [-(number + each) / 64 for each in ids])
        self.samples.append(sample)
        return sample

    def handle_error(self, request, client_address):
        """A killed client is no news."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self.asked)
        self.server.headers.append(self.headers)
        if refusal := refusal_of(self.asked):
            self.send_whole(refusal[1], refusal[0])
        else:
            (self.server.script.popleft() if self.server.script else Handler.answer)(self)

    def samples(self):
        return [self.server.sample(self.asked) for _ in range(self.asked.get("n", 1))]

    def chunks(self):
        return chunks(self.asked, self.samples())

    def answer(self):
        if self.asked.get("stream"):
            self.send_events(*self.chunks(), "[DONE]", b"")
        else:
            self.send_whole(whole(self.asked, self.samples()))

    def send_whole(self, body, status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": len(body), **dict(headers)})
        self.wfile.write(body)

    def send_events(self, *events):
        """Begin a stream. Bytes are sent as they are, and empty ones end it."""
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.send_more(*events)

    def send_more(self, *events):
        for event in events:
            if not isinstance(event, bytes):
                event = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))

    def wait_for_hang_up(self):
        self.close_connection = True
        self.connection.settimeout(120)
        try:
            self.connection.recv(1)
        except ConnectionResetError:
            return

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass
