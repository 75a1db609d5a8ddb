"""The OpenEnv servers that these tests host, and short ways to add and play them."""

import contextlib
import json
import random
import subprocess
from pathlib import Path

import psutil
from websockets.sync.client import connect

from harness.calls import Native, new_id, ok
from harness.service import answer_of, eventually, free_port, kill
from harness.tools import openenv_script

FOLDER = Path(__file__).with_name("server")


class Dice:
    """Every environment of server/dice.py, in one process: `/seeded`, `/single-seeded`, `/random` and so on."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port}"
        command = openenv_script(FOLDER / "dice.py", "--forever", self.port)
        self._parent = psutil.Process(subprocess.Popen(command, cwd=FOLDER).pid)

    def wait(self):
        eventually(lambda: answer_of(f"{self.url}/seeded/health"), 180, "OpenEnv's server")

    def crash(self):
        """`kill -9` the server. Another takes its place."""
        kill(eventually(self._parent.children))

    def stop(self):
        self._parent.suspend()
        kill([*self._parent.children(), self._parent])

    def has_room(self, path):
        with connect(f"{self.ws_url}/{path}/ws", proxy=None) as socket:
            with contextlib.suppress(Exception):
                socket.send('{"type": "state"}')
            return json.loads(socket.recv(60))["type"] == "state"


@contextlib.contextmanager
def hosted(http, **source):
    """The name of a newly added environment, which is removed afterwards."""
    name = f"guest-{new_id()[:8]}"
    ok(http.put(f"/v1/foreign/{name}", json=source, timeout=300))
    try:
        yield name
    finally:
        http.delete(f"/v1/foreign/{name}")


def entry_of(http, name):
    return next(each for each in ok(http.get("/v1/foreign"))["envs"] if each["name"] == name)


def rolls_of(seed, count):
    """What an uninterrupted episode of `Seeded` shows."""
    dice = random.Random(seed)
    return [dice.randrange(10**9) for _ in range(count)]


def roll(session, **fields):
    return ok(session.step(**fields))["observation"]["roll"]


def interleaved(http, name, steps, after_round=lambda: None):
    """The rolls of eight sessions, with the seeds 0 to 7, that one caller steps in turn."""
    sessions = [Native(http, name, seed=seed) for seed in range(8)]
    rounds = []
    for _ in range(steps):
        rounds.append([roll(session) for session in sessions])
        after_round()
    for session in sessions:
        session.close()
    return [list(rolls) for rolls in zip(*rounds, strict=True)]


def episode_of(session):
    return ok(session.http.get(f"/v1/episodes/{session.first['episode_id']}"))


def grade(session):
    """The episode's grade by the `replay` grader."""
    ok(session.http.post(f"/v1/episodes/{session.first['episode_id']}/grades", json={"grader": "replay"}), 202)
    grades = eventually(
        lambda: [each for each in episode_of(session)["grades"] if each["status"] in ("done", "failed")]
    )
    return grades[0]


def described(http, name):
    return next(each for each in ok(http.get("/v1/envs"))["envs"] if each["name"] == name)
