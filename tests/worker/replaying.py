"""A service whose worker replays every episode, and the means to wait for what it finds."""

import contextlib
import json
import types

from harness.calls import ok
from harness.service import Service, eventually
from tests.archive.playing import play, read
from tests.support.keys import client_with_new_key

MATCHED = "a replay matched its episode"
DIFFERED = "a replay differed from its episode"
FAILED_ONCE = "a replay attempt failed"
GIVEN_UP = "every attempt at a replay failed"
NOT_OURS = "an episode cannot be replayed on our replicas"


class ReplayingService(Service):
    def __init__(self, folder, envs, **settings):
        super().__init__(folder, envs, **{"replay_share": 1, "log_level": "info", "processes": 1, **settings})

    def play(self, *actions, env="leaky", **reset):
        return play(self, *actions or [{}], env=env, **reset)

    def logged(self, episode_id, *messages):
        """The worker's first line about an episode with one of these messages, once there is one."""

        def found():
            lines = (json.loads(line) for line in self.log.split("\n")[:-1] if episode_id in line)
            return next((line for line in lines if line["part"] == "worker" and line["message"] in messages), None)

        return eventually(found, 120, f"a line with one of {messages}")

    def mismatch_of(self, episode_id):
        """An episode's mark, or None, once it has been replayed."""
        if self.logged(episode_id, MATCHED, DIFFERED)["message"] == MATCHED:
            return read(self, episode_id)["mismatch"]
        return eventually(lambda: read(self, episode_id)["mismatch"], what="the episode's mark")

    def problem_of(self, env):
        def found():
            problems = ok(self.http.get("/v1/overview"))["problems"]
            return next((each for each in problems if each["filters"].get("env") == env), None)

        return eventually(found, what=f"a problem with {env}")

    @contextlib.contextmanager
    def new_key(self):
        """The service as the holder of a new key sees it."""
        with client_with_new_key(self) as http:
            yield types.SimpleNamespace(http=http)
