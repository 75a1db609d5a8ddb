"""Short ways to call the gateway without the client, so that tests see exactly what is on the wire."""

import contextlib
import json
import uuid

from websockets.sync.client import connect


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, code):
    """The message of an error that has this status and this code."""
    error = ok(response, status)["error"]
    assert error["code"] == code, error
    return error["message"]


class Native:
    """One session over the native HTTP routes. Calls return responses."""

    def __init__(self, http, env="moody", url="", **reset):
        self.http, self.url = http, url
        self.first = ok(http.post(f"{url}/v1/sessions", json={"env": env, **reset}), 201)
        self.id = self.first["session_id"]

    def through(self, url):
        """The same session through another gateway."""
        return Native.of(self.http, self.id, url)

    @classmethod
    def of(cls, http, session_id, url=""):
        session = cls.__new__(cls)
        session.http, session.url, session.id = http, url, session_id
        return session

    def _post(self, operation, body):
        return self.http.post(f"{self.url}/v1/sessions/{self.id}/{operation}", json=body)

    def step(self, action=None, **fields):
        return self._post("step", {"action": action or {}, **fields})

    def steps(self, *actions):
        """The results of one batch of unnumbered steps."""
        ops = [{"op": "step", "session_id": self.id, "action": action} for action in actions]
        return ok(self.http.post(f"{self.url}/v1/batch", json={"ops": ops}))["results"]

    def reset(self, **fields):
        return self._post("reset", fields)

    def fork(self, **fields):
        return self._post("fork", fields)

    def forks(self, **fields):
        return [Native.of(self.http, each["session_id"]) for each in ok(self.fork(**fields), 201)["sessions"]]

    def latest(self):
        return self.http.get(f"{self.url}/v1/sessions/{self.id}")

    def close(self):
        return self.http.delete(f"{self.url}/v1/sessions/{self.id}")


def new_id():
    return uuid.uuid4().hex


@contextlib.contextmanager
def socket(service, path, **options):
    """A socket with an `ask` method that sends a message and returns the next."""
    with connect(service.ws_url + path, **{"max_size": None, "proxy": None, "open_timeout": 60, **options}) as opened:

        def ask(message):
            opened.send(message if isinstance(message, str | bytes) else json.dumps(message))
            return json.loads(opened.recv(90))

        opened.ask = ask
        yield opened


def outcome(result):
    """What must be the same in two plays of an episode."""
    return {name: value for name, value in result.items() if name not in ("session_id", "episode_id")}
