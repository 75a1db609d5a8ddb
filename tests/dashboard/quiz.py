"""An environment whose every observation holds both a verdict on the last answer and the next question."""

from envhost import Environment, Model, Outcome, Task
from envhost.views import Text


class Options(Model):
    questions: int = 3


class Action(Model):
    answer: int
    notes: str = ""


class Observation(Model):
    number: int = 1
    verdict: str = ""


class Quiz(Environment[tuple, Observation, Action, Observation]):
    """The right answer to question N is N times the seed."""

    name = "quiz"
    version = "1"
    description = "Asks for multiples of the seed."
    tasks = (Task("times", "Multiply", "easy"),)
    max_steps = 1000
    options_type = Options

    def scenario(self, setup):
        return setup.seed, setup.options.questions

    def reset(self, scenario):
        return Observation(), Observation()

    def step(self, scenario, state, action):
        seed, questions = scenario
        is_right, is_over = action.answer == seed * state.number, state.number == questions
        verdict = f"Answer {state.number} was {'right' if is_right else 'wrong'}"
        seen, paid = Observation(number=state.number + 1, verdict=verdict), 1.0 if is_right else -0.5
        ending = {"done": True, "score": float(is_right), "success": is_right} if is_over else {}
        return seen, Outcome(seen, paid, metadata={"reward_components": {"accuracy": paid}}, **ending)

    def view(self, observation):
        verdict = [Text(title="Verdict", text=observation.verdict, result=True)] if observation.verdict else []
        return [*verdict, Text(title="Question", text=f"Question {observation.number}")]
