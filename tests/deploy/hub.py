"""A stand-in for the few routes of the Hugging Face Hub that publishing a Space uses."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

TOKEN = "hf_made_up"
SPACE = "ann/demo"


class Hub(ThreadingHTTPServer):
    """It holds one Space. `private` is None until that is created."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private, self.sdk, self.files = None, None, {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def answer(self, route, body):
        match route.removeprefix("/api/").removeprefix(f"spaces/{SPACE}").strip("/").split("/")[0]:
            case "repos" if self.private is not None:
                return 409, {"url": f"{self.url}/spaces/{SPACE}", "error": "You already created this space repo"}
            case "repos":
                self.private, self.sdk = _is_private(json.loads(body)), json.loads(body)["sdk"]
                return 200, {"url": f"{self.url}/spaces/{SPACE}"}
            case "settings":
                self.private = _is_private(json.loads(body))
                return 200, {}
            case "" | "revision":
                return 200, {"id": SPACE, "private": self.private, "sha": "0" * 40}
            case "validate-yaml":
                return 200, {}
            case "tree":
                return 200, [{"type": "file", "path": path, "size": 1, "oid": "0"} for path in self.files]
            case "preupload":
                plain = {"uploadMode": "regular", "shouldIgnore": False}
                return 200, {"files": [{"path": each["path"], **plain} for each in json.loads(body)["files"]]}
            case "commit":
                self._commit(map(json.loads, body.splitlines()))
                return 200, {"commitUrl": f"{self.url}/spaces/{SPACE}/commit/{'1' * 40}", "commitOid": "1" * 40}
        return 404, {"error": f"no route {route}"}

    def _commit(self, operations):
        for operation in operations:
            if operation["key"] == "file":
                self.files[operation["value"]["path"]] = base64.b64decode(operation["value"]["content"])
            elif operation["key"] == "deletedFile":
                del self.files[operation["value"]["path"]]


def _is_private(body):
    return body.get("private") or body.get("visibility") == "private"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, reply = 401, {"error": "Invalid credentials in Authorization header"}
        if self.headers["authorization"] == f"Bearer {TOKEN}":
            status, reply = self.server.answer(urlsplit(self.path).path, body)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass
