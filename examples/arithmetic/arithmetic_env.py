"""The agent answers one question. The reward is 1 if its final answer is right, and 0 otherwise."""

from pathlib import Path

from pydantic import Field

from envhost import Environment, Model, Outcome, Questions, Setup, Task
from envhost.verifiers import same_number

HERE = Path(__file__).parent
QUESTIONS = Questions(HERE / "questions.jsonl")


class Action(Model):
    answer: str = Field(description="The answer, or a worked solution that ends with it.", coerce_numbers_to_str=True)


class Observation(Model):
    question: str


class Scenario(Model):  # The agent never sees the scenario, so it can contain the answers.
    question: str
    answers: list[str]


class ArithmeticEnv(Environment[Scenario, Model, Action, Observation]):
    name = "arithmetic"
    version = "1"  # Raise it when the scoring changes. Changing the questions needs no new version.
    description = "Answer one question."
    instructions = 'Answer the question. You may reason first. End with a line that begins with "Answer:".'
    tasks = (Task("questions", "Questions", "medium", dataset=QUESTIONS),)
    max_steps = 1

    def scenario(self, setup: Setup) -> Scenario:
        return Scenario(question=setup.row["question"], answers=setup.row["answers"])

    def reset(self, scenario: Scenario) -> tuple[Model, Observation]:
        return Model(), Observation(question=scenario.question)

    def step(self, scenario: Scenario, state: Model, action: Action) -> tuple[Model, Outcome]:
        right = same_number(action.answer, *scenario.answers)
        observation, score = Observation(question=scenario.question), float(right)
        metadata = {"reward_components": {"right": score}}
        return state, Outcome(observation, score, done=True, score=score, success=right, metadata=metadata)

    def text(self, observation: Observation) -> str:
        return observation.question

    def reference(self, scenario: Scenario) -> Action:
        return Action(answer=scenario.answers[0])
