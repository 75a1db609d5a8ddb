"""The tutorial on questions, built from its own blocks in an empty folder, and the reference on data sets."""

import json
import shlex
import subprocess
import sys

import pytest

from envhost_agents.evaluation import Report
from harness.service import Service
from harness.tools import ROOT, outside_data
from tests.evaluation.fake_model import FakeModel
from tests.manual.blocks import RUN, find, python, runs, shell
from tests.manual.tutorials import is_shown
from tests.scaffold.test_new import PlainUp

pytestmark = pytest.mark.slow

PAGE, REFERENCE = "docs/tutorials/questions.md", "docs/reference/datasets.md"
EXAMPLE = ROOT / "examples" / "arithmetic"
[SCRIPT], [MODULE] = find(PAGE, "python", '"""Writes'), find(PAGE, "python", '"""The agent')
RUN.update([SCRIPT, MODULE])


@runs(PAGE, "sh", ("python make_questions.py", "envhost new arithmetic", "envhost check"), name="building")
@runs(PAGE, "sh", "envhost up", name="serving")
@runs(PAGE, "sh", "envhost eval", name="evaluation")
@runs(PAGE, "python", "from envhost import")
@runs(REFERENCE, "python", "from envhost import", name="datasets")
def test_the_tutorial(building, serving, evaluation, example, datasets, tmp_path, monkeypatch, capsys):
    (tmp_path / "make_questions.py").write_text(SCRIPT.text)
    printed = shell(building, tmp_path)
    assert "145 in train, 13 in validation, 17 in test" in printed and is_shown(PAGE, printed)
    built = {path.name: path.read_text() for path in (tmp_path / "arithmetic").iterdir() if path.is_file()}
    shipped = {path.name: path.read_text() for path in EXAMPLE.iterdir() if path.is_file() and path.name != "README.md"}
    assert shipped.items() <= (built | {"make_questions.py": SCRIPT.text}).items()
    assert shipped["arithmetic_env.py"] == MODULE.text
    assert serving == "envhost up\n"
    with PlainUp(tmp_path) as service:
        shell(evaluation, tmp_path, service.variables)
        monkeypatch.setenv("ENVHOST_URL", service.url)
        monkeypatch.chdir(tmp_path)
        python(example + datasets)
    report = Report.load(tmp_path / "runs" / "reference")
    assert (report.episodes, report.mean_score) == (17, 1)
    assert is_shown(PAGE, capsys.readouterr().out)


@runs(REFERENCE, "python", "from envhost.verifiers")
def test_the_verifiers(example):
    assert "same_math" in python(example)


class OneCommand(Service):
    """A service that a command line of the manual starts."""

    def __init__(self, folder, line):
        super().__init__(folder)
        self.settings["port"], self._words = self.port, shlex.split(line)[1:]

    def _spawn(self, module, *arguments, variables=None):
        with (self.folder / "service.log").open("a") as log:
            command = [sys.executable, "-m", module, *self._words]
            return subprocess.Popen(command, cwd=self.folder, env=self.variables, stdout=log, stderr=log)


@runs(PAGE, "sh", "envhost new gsm8k")
def test_one_command_serves_gsm8k_and_an_evaluation_asks_each_question_once(example, tmp_path):
    """The model knows the answers to the questions of even length."""
    (tmp_path / "test.jsonl").symlink_to(outside_data("gsm8k", "test.jsonl"))
    rows = [json.loads(line) for line in (tmp_path / "test.jsonl").read_text().splitlines()]
    known = {row["question"]: row["answer"].rpartition(" ")[2] for row in rows if len(row["question"]) % 2 == 0}

    def answer(request):
        return f"Let me think.\nAnswer: {known.get(request['messages'][-1]['content'], 'I do not know')}"

    with OneCommand(tmp_path, example) as service, FakeModel(answer) as model:
        variables = service.variables | {"API_BASE_URL": model.url, "MODEL_NAME": "fake"}
        shell("envhost eval gsm8k --policy llm --out run", tmp_path, variables)
    report = Report.load(tmp_path / "run")
    asked = [request["messages"][-1]["content"] for request in model.requests]
    assert (len(asked), sorted(asked)) == (1319, sorted(row["question"].strip() for row in rows))
    assert [(each.seed, each.success) for each in report.results] == [
        (seed, row["question"] in known) for seed, row in enumerate(rows)
    ]
