"""A third-party OpenEnv server, whose registration and episodes are in `release-0.2.0`."""

import json

from tests.foreign.puppet import Puppet


class Deck(Puppet):
    """It ignores the seed, and deals the next card at each reset of a socket. A step's reward is that card."""

    def _play(self, socket):
        card = 0
        while (kind := json.loads(socket.recv())["type"]) != "close":
            card += kind == "reset"
            outcome = {"observation": {"card": card}, "reward": card, "done": False}
            reply = {"type": "state", "data": {}} if kind == "state" else {"type": "observation", "data": outcome}
            socket.send(json.dumps(reply))
