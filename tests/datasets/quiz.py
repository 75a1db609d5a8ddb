"""Questions from the file that QUIZ_FILE names, beside tasks of other sizes and one with no data set."""

import os

from envhost import Dataset, Environment, LongGrader, Model, Outcome, Questions, Task, Verdict

QUIZ = "tests.datasets.quiz:Quiz"


def rows(count, mark="secret"):
    return [{"question": f"What is word {number}?", "answer": f"{mark}-{number}"} for number in range(count)]


def ready(count):
    return [{"question": row["question"], "answers": [row["answer"]]} for row in rows(count)]


class Action(Model):
    answer: str
    final: bool = True
    padding: str = ""


class Observation(Model):
    question: str


class Quiz(Environment[dict, Model, Action, Observation]):
    name = "quiz"
    version = "1"
    tasks = (
        Task("file", "From a file", "easy", dataset=Questions(os.environ.get("QUIZ_FILE") or rows(1), holdout=0)),
        Task("split", "By split", "easy", dataset=Dataset({"train": ready(7), "test": ready(3)})),
        Task("endless", "With no data set", "easy"),
    )
    long_graders = {
        "again": LongGrader(lambda end: Verdict(float(end.actions[-1].answer in end.scenario["answers"])), "1", 30)
    }

    def scenario(self, setup):
        return setup.row or {"question": f"What is seed {setup.seed}?", "answers": [str(setup.seed)]}

    def reset(self, scenario):
        return Model(), Observation(question=scenario["question"])

    def step(self, scenario, state, action):
        if action.answer == "crash":
            float(scenario["answers"][0])
        observation, right = Observation(question=scenario["question"]), action.answer in scenario["answers"]
        if not action.final:
            return state, Outcome(observation, 0.0)
        return state, Outcome(observation, float(right), done=True, score=float(right), success=right)

    def reference(self, scenario):
        return Action(answer=scenario["answers"][0])
