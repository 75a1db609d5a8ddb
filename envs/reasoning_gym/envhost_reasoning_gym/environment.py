"""The agent answers one generated question, and earns 1 if the generator's scorer gives it the full score."""

import random
import re

from envhost import Environment, Model, Outcome, Policy, Setup, Task
from envhost.verifiers.extraction import extract, without_reasoning
from envhost_reasoning_gym.generators.audit import LEFT_OUT, MOST_COMMON_ANSWERS, SERVED
from envhost_reasoning_gym.generators.puzzles import Puzzle, draw
from envhost_reasoning_gym.generators.settings import options_of
from envhost_reasoning_gym.models import Action, Observation, Options

_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)
_WRAPPED = re.compile(r"```\w*\n(.*)```|\$*\\boxed\{(.*)\}\$*", re.DOTALL)


def _task(name: str) -> Task:
    details = {"options": options_of(name).model_json_schema()}
    title = name.replace("_", " ").capitalize()
    return Task(name, title, "unrated", one_decision=name in MOST_COMMON_ANSWERS, details=details)


def answer_candidates(reply: str) -> list[str]:
    """Extract the answer from a reply, and return it with and without markup, since a full stop may be part of it."""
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
        """Score the answer. Partial credit is reported but not rewarded, because junk and lists of guesses earn it."""
        partial = max(map(scenario.score, answer_candidates(action.answer)))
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
            "always_commonest": lambda seen: Action(answer=MOST_COMMON_ANSWERS.get(seen.task, "0")),
            "always_junk": lambda seen: Action(answer="nan"),
            "repeat_question": lambda seen: Action(answer=seen.question),
            "list_guesses": lambda seen: Action(answer=", ".join(["Yes", "No", "True", "False", *map(str, range(99))])),
        }
