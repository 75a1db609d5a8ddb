"""An environment whose state gains about 1 KB a turn, as a conversation's does."""

import random
import zlib
from typing import Any

from envhost import Environment, Model, Outcome, Setup, Task

CONVERSATION = "harness.conversation:Conversation"
_SPEECH_CHARS = 500


class Options(Model):
    show_all: bool = False
    """Whether each observation has the whole conversation, and not only the last reply."""


class State(Model):
    turns: int = 0
    transcript: list[str] = []
    mood: float = 0


class Action(Model):
    say: str
    goodbye: bool = False


class Observation(Model):
    messages: list[str]
    heard: int
    """A checksum of the whole transcript, so that a wrong state shows in the next observation."""


def speech(seed: object) -> str:
    """Text that hardly compresses, and is the same for the same seed."""
    return "".join(random.Random(str(seed)).choices("abcdefghijklmnopqrstuvwxyz    ", k=_SPEECH_CHARS))


class Conversation(Environment[Options, State, Action, Observation]):
    name = "conversation"
    version = "1"
    description = "Replies to whatever is said, and remembers all of it."
    tasks = (Task("talk", "Talk", "easy"),)
    max_steps = 10_000
    options_type = Options

    def scenario(self, setup: Setup[Any]) -> Options:
        options: Options = setup.options
        return options

    def reset(self, scenario: Options) -> tuple[State, Observation]:
        return State(), Observation(messages=[], heard=0)

    def step(self, scenario: Options, state: State, action: Action) -> tuple[State, Outcome[Observation]]:
        transcript = [*state.transcript, action.say, speech(action.say)]
        heard = zlib.crc32("".join(transcript).encode())
        observation = Observation(messages=transcript if scenario.show_all else transcript[-1:], heard=heard)
        after = State(turns=state.turns + 1, transcript=transcript, mood=heard / 2**32)
        if action.goodbye:
            return after, Outcome(observation, 1.0, done=True, score=1.0, success=True)
        return after, Outcome(observation, 0.0)
