"""An environment whose observation and metadata use the names that OpenEnv's dialect adds."""

from typing import Any

from envhost import Environment, Model, Outcome, Task


class Empty(Model):
    pass


class Action(Model):
    show: Any = None


class Observation(Model):
    metadata: Any
    reward: str = "a medal"
    done: str = "nearly"
    info: str = "none"


class Nested(Model):
    manifest: dict[str, Any] = {"metadata": {"name": "web"}}
    word: str = "metadata"


class Progress(Model):
    episode_id: str = "its own"
    step_count: int = -1


NAMES = ("session_id", "episode_id", "stored_episode_id", "step", "score", "success", "truncated", "warning", "kept")


class Tagged(Environment[None, Empty, Action, Observation]):
    name = "tagged"
    version = "1"
    tasks = (Task("show", "Show", "easy"),)
    progress_type = Progress

    def scenario(self, setup):
        return None

    def reset(self, scenario):
        return Empty(), Observation(metadata={"author": "Ann"})

    def step(self, scenario, state, action):
        ending = {"done": True, "score": 1.0, "success": True}
        return state, Outcome(Observation(metadata=action.show), 1.0, metadata=dict.fromkeys(NAMES, "own"), **ending)

    def progress(self, scenario, state):
        return Progress()


class Manifests(Environment[None, Empty, Empty, Nested]):
    """Here the name occurs only further down."""

    name = "manifests"
    version = "1"
    tasks = Tagged.tasks

    def scenario(self, setup):
        return None

    def reset(self, scenario):
        return Empty(), Nested()

    def step(self, scenario, state, action):
        return state, Outcome(Nested(), 0.0)
