import re

import pytest
from pydantic import Field

from envhost import AsyncEnvironment, Dataset, Environment, Model, Outcome, Questions, Task
from envhost.checker import check_environment
from envhost.verifiers import same_text


class Action(Model):
    answer: str = Field(description="The answer.")


class Observation(Model):
    question: str = ""
    note: str = ""
    choices: list[str] = []


class Exam(Environment[dict, Model, Action, Observation]):
    name, version, description, instructions = "exam", "1", "An exam.", "Answer the question."
    max_steps = 1

    def scenario(self, setup):
        return setup.row

    def reset(self, scenario):
        return Model(), self.ask(scenario)

    def ask(self, row):
        return Observation(question=row["question"])

    def is_right(self, row, answer):
        return answer in row["answers"]

    def step(self, scenario, state, action):
        score = float(self.is_right(scenario, action.answer))
        parts = {"reward_components": {"right": score}}
        return state, Outcome(Observation(), score, done=True, score=score, success=score == 1, metadata=parts)

    def text(self, observation):
        return "\n".join([observation.question, *(f"- {each}" for each in observation.choices), observation.note])

    def reference(self, scenario):
        return Action(answer=scenario["answers"][0])


def exam(data, kind=Exam, **methods):
    dataset = data if isinstance(data, Dataset) else Questions(data)
    return type("Exam", (kind,), {"tasks": (Task("quiz", "Quiz", "easy", dataset=dataset),), **methods})()


def rows(count, question="What is the code of door {}?", answer=lambda number: f"zebra{number * 7}"):
    return [{"question": question.format(number), "answer": answer(number)} for number in range(count)]


def finding(env, check, **arguments):
    (found,) = check_environment(env, only=[check], **arguments).findings
    return found.status, found.message


@pytest.mark.slow
@pytest.mark.parametrize(
    "data",
    [rows(1), rows(3), rows(200), Questions({"test": rows(5)}), rows(60, answer=lambda n: "no" if n % 3 else "yes")],
    ids=["one row", "three rows", "many rows", "only a test split", "yes or no"],
)
def test_a_sound_data_set_passes_with_no_oracle_and_no_cheats(data):
    report = check_environment(exam(data), episodes=300)
    others = {each.check: each.status for each in report.findings if each.status != "passed"}
    assert others == dict.fromkeys(["task_graders", "manifest", "second_process"], "skipped")
    assert not {"seed_hidden", "cheats_earn_less", "every_tool"} & {each.check for each in report.findings}
    (played,) = report.baselines
    assert (played.policy, played.kind, played.mean_score) == ("reference", "oracle", 1)
    assert played.episodes == next(size for size in exam(data).tasks[0].dataset.sizes.values() if size)


def test_one_row_in_a_thousand_whose_reference_does_not_score_is_named():
    env = exam(Questions(rows(1000), holdout=0), is_right=lambda self, row, answer: answer != "zebra6139")
    assert finding(env, "oracle_solves") == (
        "failed",
        "quiz: in 1 of 1,000 rows the reference answer scores too low: seed 877 of train, 'What is the code of door"
        " 877?': {'answer': 'zebra6139'} scores 0; correct those rows or the verifier",
    )


def test_a_held_out_row_on_which_the_verifier_raises_is_named():
    data = Questions({"train": rows(5, answer=str), "test": [{"question": "How many?", "answer": "two"}]})
    status, message = finding(exam(data, is_right=lambda self, row, answer: int(answer) >= 0), "oracle_solves")
    assert status == "failed"
    assert re.search(r"seed 0 of test, 'How many\?': step 1, .*raised ValueError", message)


@pytest.mark.parametrize(
    "answer",
    [
        lambda n: f"Door {n} is like most.\n#### {'open' if n % 20 else 'shut'}",
        lambda n: [f"z{(n + k) % 5}" for k in range(4)],
    ],
    ids=["worked solutions that end alike", "several right answers"],
)
def test_another_rows_answer_that_is_right_here_too_is_no_cheat(answer):
    env = exam(rows(60, answer=answer), is_right=lambda self, row, answer: same_text(answer, *row["answers"]))
    assert finding(env, "cheats_lose")[0] == "passed"


def test_a_data_set_with_no_references_is_told_so():
    env = exam(rows(9), reference=Environment.reference)
    report = check_environment(env, only=["oracle_solves", "answers_hidden", "cheats_lose"])
    assert [(each.status, "reference()" in each.message) for each in report.findings] == [("skipped", True)] * 3


@pytest.mark.parametrize(
    ("is_right", "words"),
    [
        (
            lambda self, row, answer: answer in row["answers"][0],
            "an empty answer is graded as correct in 24 of 24 rows",
        ),
        (lambda self, row, answer: answer[:1] == "z", "another row's answer is graded as correct in 24 of 24 rows"),
        (
            lambda self, row, answer: row["answers"][0] in answer,
            "a list of answers is graded as correct in 24 of 24 rows",
        ),
    ],
)
def test_a_verifier_that_takes_wrong_answers_fails(is_right, words):
    status, message = finding(exam(rows(50), is_right=is_right), "cheats_lose")
    assert (status, words in message) == ("failed", True)


@pytest.mark.parametrize(
    ("data", "cheat", "status"),
    [
        (rows(200, answer=lambda n: "no" if n % 3 else "yes"), lambda _: Action(answer="no"), "passed"),
        (rows(2), lambda _: Action(answer="zebra0"), "passed"),
        (rows(200, "Say {}", str), lambda seen: Action(answer=seen.question.split()[-1]), "failed"),
    ],
)
def test_a_cheat_is_held_to_what_chance_earns_in_the_rows(data, cheat, status):
    env = exam(Questions(data, holdout=0), cheats=lambda self, rng: {"guess": cheat})
    assert finding(env, "cheats_lose")[0] == status


def noting(note):
    return {"ask": lambda self, row: Observation(question=row["question"], note=note(row))}


def reveals(self, scenario, state, action):
    state, outcome = Exam.step(self, scenario, state, action)
    outcome.metadata["why"] = f"You said {action.answer}, but it is {scenario['answers'][0]}."
    return state, outcome


def with_choices(shuffle):
    def scenario(self, setup):
        choices = [(answer := setup.row["answers"][0]), f"{answer}1", f"2{answer}"]
        return {**setup.row, "choices": setup.rng().sample(choices, 3) if shuffle else choices}

    return {"scenario": scenario, "ask": LISTED["ask"]}


class Progress(Model):
    expected: str


LISTED = {"ask": lambda self, row: Observation(question=row["question"], choices=row["choices"])}
DIGITS = rows(60, "What is {} mod 5?", lambda number: str(number % 5))
LETTERS = rows(60, "Which is door {}?\nA) left\nB) right\nAnswer: A or B", lambda number: "AB"[number % 2])
WORKED = rows(30, answer=lambda number: f"Add them up.\n#### {number * 7 + 100}")


@pytest.mark.parametrize(
    ("data", "methods", "words"),
    [
        (rows(50), noting(lambda row: row["answers"][0]), "at the reset, the reference answer 'zebra"),
        (rows(1), noting(lambda row: f"({row['answers'][0]})"), "is in observation.note, '(zebra0)'"),
        (rows(3), noting(str), "is in observation.note"),
        (DIGITS, noting(lambda row: f"Hint: {row['answers'][0]}, I think."), "is in observation.note, 'Hint: "),
        (LETTERS, noting(lambda row: row["answers"][0]), "is in observation.note"),
        (WORKED, noting(lambda row: row["answers"][0].split()[-1]), "is in observation.note"),
        (rows(50, "Door? The answer is {}.", str), {}, "is in observation.question"),
        (rows(50), with_choices(shuffle=False), "is in observation.choices[0]"),
        (rows(50), {"step": reveals}, "after a wrong answer, the reference answer"),
        (rows(50), {"progress": lambda self, row, _: Progress(expected=row["answers"][0])}, "in progress().expected"),
    ],
)
def test_an_answer_that_can_be_read_off_is_caught(data, methods, words):
    status, message = finding(exam(data, **methods), "answers_hidden")
    assert (status, words in message) == ("failed", True), message


@pytest.mark.parametrize(
    ("data", "methods"),
    [
        (DIGITS, noting(lambda row: "Step 1 of 1. Give 0, 1, 2, 3 or 4.")),
        (LETTERS, {}),
        (rows(1, answer=lambda _: "yes"), noting(lambda row: "Answer: yes or no")),
        (rows(50, "What is the larger of -1 and {}", str), {}),
        (rows(50, "Ada has {0} cats. How many has she?", str), {}),
        (rows(2), with_choices(shuffle=True)),
        (rows(50), with_choices(shuffle=True)),
        ([row | {"choices": [row["answer"], "none"]} for row in rows(50)], LISTED),
        ([row | {"passage": f"It is {row['answer']}."} for row in rows(50)], noting(lambda row: row["passage"])),
    ],
)
def test_an_answer_that_belongs_in_the_question_is_no_leak(data, methods):
    assert finding(exam(data, **methods), "answers_hidden") == ("passed", "24 episodes read")


def test_splits_that_share_rows_fail():
    again = [{"question": f"what is the  code of door {number}", "answer": "?"} for number in (2900, 17)]
    env = exam(Questions({"train": rows(3000), "test": rows(4, "Who is in room {}?") + again}))
    status, message = finding(env, "disjoint_splits")
    assert status == "failed"
    assert message.startswith(
        "quiz: seed 17 of train and seed 5 of test both ask 'What is the code of door 17?', and 1"
    )


@pytest.mark.parametrize(("test_room", "status"), [(1, "failed"), (9, "passed")])
def test_rows_with_one_prompt_are_shared_only_if_they_show_the_same(test_room, status):
    def row(number, room):
        return {"id": number, "prompt": "Who is here?", "room": room}

    data = Dataset({"train": [row(0, 0), row(1, 1)], "test": [row(2, test_room)]})
    env = exam(data, ask=lambda self, row: Observation(question=f"{row['prompt']} Room {row['room']}"))
    assert finding(env, "disjoint_splits")[0] == status


def test_a_data_set_with_no_holdout_is_told_so_and_does_not_fail():
    status, message = finding(exam(Questions(rows(9), holdout=0)), "disjoint_splits")
    assert (status, message.startswith("quiz has no holdout, so every split has all the rows")) == ("skipped", True)


def test_a_scenario_that_ignores_its_row_fails():
    env = exam(rows(50), scenario=lambda self, setup: {"question": "Why?", "answers": ["Because."]})
    assert finding(env, "varied_scenarios")[1].endswith("build the scenario from setup.row")


class Judged(AsyncEnvironment[dict, Model, Action, Observation]):
    name, version, description, instructions, max_steps = "judged", "1", Exam.description, Exam.instructions, 1
    scenario, text, reference = Exam.scenario, Exam.text, Exam.reference

    async def reset(self, scenario, ctx):
        return Exam().reset(scenario)

    async def step(self, scenario, state, action, ctx):
        verdict = await ctx.llm("judge", f"{scenario['answers'][0]}|{action.answer}")
        return Exam().step(scenario if verdict.text == "yes" else {"answers": []}, state, action)


@pytest.mark.slow
def test_a_judge_is_asked_about_few_of_many_rows():
    models = {"judge": lambda messages: "yes" if len(set(messages[0]["content"].split("|"))) == 1 else "no"}
    report = check_environment(exam(rows(2000), Judged), models=models)
    assert (report.failures, report.calls) == ([], {"llm:judge": 16})
    assert "the reference answer passes in a sample of 4 of the 2,000 rows of quiz" in [
        each.message for each in report.findings
    ]
