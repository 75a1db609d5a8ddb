"""A service that tests may kill, and what its journal says about a run."""

import math
import threading

from envhost import Client
from harness.service import MOODY, Service, eventually


class Mortal(Service):
    def __init__(self, folder):
        super().__init__(folder, [MOODY, "cloudarena"])
        self.kills = 0

    def kill_and_restart(self):
        """`kill -9` all of it. It is still down when this returns, so the caller's next request meets the outage."""
        self.kill_everything()
        self.kills += 1
        threading.Thread(target=self.start).start()


def journalled(url, run, count):
    """The run's episodes by id, once `count` are stored and none of its sessions is open."""
    with Client(url) as client:
        assert list(client.sessions(labels={"run": run})) == []
        eventually(lambda: len(list(client.episodes(labels={"run": run}))) >= count)
        return {each.episode_id: client.episode(each.episode_id) for each in client.episodes(labels={"run": run})}


def earned(episode):
    """The sum of an episode's stored rewards, with the moody environment's forfeit if it was left unfinished."""
    return math.fsum(step.reward for step in episode.steps[1:]) - (1000 if episode.status == "abandoned" else 0)
