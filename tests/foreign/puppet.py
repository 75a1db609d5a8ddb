"""A small server of OpenEnv's protocol that records every frame, and answers a step with whatever its action says."""

import json
import threading

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

README = "\ufeff---\r\ntitle: Puppet\r\nsdk: docker\r\n---\r\n\r\n# Puppet\r\n\r\n---\r\nSay what to say.\r\n"
DOCUMENTS = {
    "/schema": {"action": {"type": "object"}},
    "/metadata": {"version": "1.2", "readme_content": README},
    "/health": {},
}


class Puppet:
    """It allows one session. `{"say": TEXT}` is answered with that text, and `{"hold": true}` once `go` is set.

    The next `failures` steps are answered with an error.
    """

    def __init__(self):
        self.frames = []
        self.failures = 0
        self.go = threading.Event()
        self._seat = threading.Lock()
        self._server = serve(self._session, "127.0.0.1", 0, process_request=self._document)
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        self.go.set()
        self._server.shutdown()

    def kinds(self):
        return [frame["type"] for frame in self.frames]

    def _document(self, connection, request):
        if request.path == "/ws":
            return None
        return connection.respond(200 if request.path in DOCUMENTS else 404, json.dumps(DOCUMENTS.get(request.path)))

    def _session(self, socket):
        if not self._seat.acquire(blocking=False):
            return socket.send('{"type": "error", "data": {"code": "CAPACITY_REACHED", "message": "full"}}')
        try:
            return self._play(socket)
        except ConnectionClosed:
            return None
        finally:
            self._seat.release()

    def _play(self, socket):
        count = 0
        while (frame := json.loads(socket.recv()))["type"] != "close":
            self.frames.append(frame)
            data = frame.get("data", {})
            if frame["type"] == "step" and self.failures:
                self.failures -= 1
                socket.send('{"type": "error", "data": {"message": "the database is away"}}')
                continue
            count += frame["type"] == "step"
            if data.get("hold"):
                self.go.wait(60)
            reply = {"type": "observation", "data": {"observation": {"count": count}, "reward": 1, "done": False}}
            usual = json.dumps({"type": "state", "data": {}} if frame["type"] == "state" else reply)
            socket.send(data.get("say", usual) * data.get("times", 1))
