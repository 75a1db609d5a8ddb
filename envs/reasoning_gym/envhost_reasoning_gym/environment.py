"""The agent answers one generated question, and earns 1 if the generator's scorer gives it the full score."""

import random
import re
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from envhost import Environment, Model, Outcome, Policy, Setup, Task
from envhost.verifiers.extraction import extract, without_reasoning
from envhost_reasoning_gym.audit import COMMONEST_ANSWERS, LEFT_OUT, SERVED
from envhost_reasoning_gym.puzzles import Puzzle, draw
from envhost_reasoning_gym.settings import options_of

_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)
_WRAPPED = re.compile(r"```\w*\n(.*)```|\$*\\boxed\{(.*)\}\$*", re.DOTALL)


class Options(Model):
    """The settings of the task's generator. Each task lists its own, under `options`."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _refuse_unknown(self) -> Self:
        for name in self.model_extra or ():
            if not any(name in options_of(task).model_fields for task in SERVED):
                raise ValueError(f"no task has the option {name[:100]!r}; GET /v1/envs lists each task's options")
        return self


class Action(Model):
    answer: str = Field(
        description="Put your final answer in <answer> tags.",
        coerce_numbers_to_str=True,
        json_schema_extra={"contentMediaType": "text/plain"},
    )


class Observation(Model):
    task: str
    question: str


def _task(name: str) -> Task:
    details = {"options": options_of(name).model_json_schema()}
    title = name.replace("_", " ").capitalize()
    return Task(name, title, "unrated", one_decision=name in COMMONEST_ANSWERS, details=details)


def readings(reply: str) -> list[str]:
    """A reply's one answer, as it stands and without its markup. Both are needed, as a full stop may belong to it."""
    text = without_reasoning(reply)
    if tagged := _TAG.findall(text):
        text = tagged[-1].strip()
    elif (found := extract(text)).is_marked:
        text = found.text
    wrapped = _WRAPPED.fullmatch(text)
    bare = wrapped[wrapped.lastindex or 0] if wrapped else text.removesuffix(".").strip("*`")
    return list(dict.fromkeys([text, bare.strip()]))


class ReasoningGym(Environment[Puzzle, Model, Action, Observation]):
    name = "reasoning-gym"
    version = "1"
    description = "Answer one generated question of arithmetic, algebra, logic, games or algorithms."
    instructions = (
        "Answer the question. You may reason first. End with your answer between <answer> and </answer>, "
        "in exactly the format that the question asks for, and with nothing else inside the tags."
    )
    tasks = tuple(map(_task, SERVED))
    left_out_tasks = LEFT_OUT
    options_type = Options
    max_steps = 1

    def scenario(self, setup: Setup[Options]) -> Puzzle:
        return draw(setup)

    def reset(self, scenario: Puzzle) -> tuple[Model, Observation]:
        return Model(), Observation(task=scenario.task, question=scenario.item["question"])

    def step(self, scenario: Puzzle, state: Model, action: Action) -> tuple[Model, Outcome[Observation]]:
        """The library's partial credit is reported and not paid, since junk and lists of guesses earn it."""
        partial = max(map(scenario.score, readings(action.answer)))
        score = float(partial == 1)
        metadata = {"reward_components": {"right": score}, "library_score": partial}
        _, observation = self.reset(scenario)
        return state, Outcome(observation, score, done=True, score=score, success=partial == 1, metadata=metadata)

    def text(self, observation: Observation) -> str:
        return observation.question

    def reference(self, scenario: Puzzle) -> Action:
        return Action(answer=f"<answer>{scenario.reference}</answer>")

    def cheats(self, rng: random.Random) -> dict[str, Policy[Observation, Action]]:
        return {
            "random": lambda seen: Action(answer=rng.choice(seen.question.split())),
            "always_commonest": lambda seen: Action(answer=COMMONEST_ANSWERS.get(seen.task, "0")),
            "always_junk": lambda seen: Action(answer="nan"),
            "repeat_question": lambda seen: Action(answer=seen.question),
            "list_guesses": lambda seen: Action(answer=", ".join(["Yes", "No", "True", "False", *map(str, range(99))])),
        }
