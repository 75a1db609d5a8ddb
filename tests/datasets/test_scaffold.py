"""`envhost new --kind qa`."""

import json
import re
import sys

import pyarrow
import pytest
from pyarrow import parquet
from typer.testing import CliRunner

from envhost import Dataset, DatasetError, play
from envhost.discovery import load_environment
from envhost_agents.training.questions import load_questions
from envhost_cli.main import build_app
from harness.calls import Native, new_id, ok, refused
from harness.service import Service
from tests.datasets.quiz import rows
from tests.evaluation.fake_model import FakeModel
from tests.scaffold.test_new import empty, run  # noqa: F401
from tests.support.keys import client_with_new_key, with_admin

pytestmark = pytest.mark.usefixtures("empty")


def new(*flags):
    """The environment and what was printed. Each has a name of its own, since its module stays imported."""
    name = f"q{new_id()}"
    done = CliRunner().invoke(build_app(), ["new", name, "--kind", "qa", *flags], catch_exceptions=False)
    return load_environment(name), done.stdout


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def score(env, answer, **reset):
    return play(env, lambda observation: {"answer": answer}, **reset).score


@pytest.mark.parametrize(
    ("answers", "verifier", "right", "wrong"),
    [
        (["So 2 * 9.\n#### 18", 2.5], "number", 18, "17 or 18"),
        (["3.10", "007"], "text", "Answer: 3.10", "3.1"),
        (["Paris", "4"], "text", "paris.", "4"),
        pytest.param([r"2\sqrt{2}", "4"], "math", "sqrt(8)", "2", marks=pytest.mark.slow),
    ],
)
def test_the_verifier_fits_the_answers(tmp_path, answers, verifier, right, wrong):
    file = write(tmp_path / "my file.JSONL", [{"question": f"Is it {each}?", "answer": each} for each in answers])
    env, printed = new("--from", file, "--no-holdout")
    assert f"compared by same_{verifier}" in printed
    assert [score(env, each, split="test") for each in (right, wrong)] == [1, 0]
    needs = (tmp_path / env.name / "requirements.txt").read_text()
    assert ("math-verify" in needs, "pyarrow" in needs) == (verifier == "math", False)
    assert "COPY *.py questions.* " in (tmp_path / env.name / "Dockerfile").read_text()


def test_columns_of_any_name_are_named_and_an_empty_split_is_told(tmp_path):
    columns = {'the "text"': ["Ada did."], "$ask\\": ["Who?"], "ключ": ["Ada"]}
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    flags = ["--question-column", 'the "text"', "--question-column", "$ask\\", "--answer-column", "ключ"]
    env, printed = new("--from", "a.parquet", *flags)
    dataset = env.tasks[0].dataset
    assert [row for split in dataset.sizes for row in dataset.rows(split)] == [
        {"question": "Ada did.\n\nWho?", "answers": ["Ada"]}
    ]
    assert "use --no-holdout" in printed and "pyarrow" in (tmp_path / env.name / "requirements.txt").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--from", "none.csv"], "none.csv: there is no file"),
        (["--from", "a.jsonl", "--answer-column", "key"], r"no answer column \(key\)"),
        (["--from", "a.jsonl", "--verifier", "number"], "the answer 'Ada' is not one number"),
        (["--from", "a.jsonl", "--kind", "game"], "are for --kind qa"),
        (["--from", "a.jsonl", "--verifier", "judge", "--up"], "a judge needs a model"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, flags, message):
    write(tmp_path / "a.jsonl", [{"question": "Who?", "answer": "Ada"}])
    assert re.search(message, str(CliRunner().invoke(build_app(), ["new", "quiz", *flags]).exception))
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


@pytest.mark.slow
def test_the_scaffold_passes_its_own_tests(tmp_path):
    env, _ = new()
    assert all(env.tasks[0].dataset.sizes.values())
    assert "3 passed" in run(sys.executable, "-m", "pytest", cwd=tmp_path / env.name)


@pytest.mark.slow
def test_a_data_set_laid_out_as_on_the_hub(tmp_path, monkeypatch):
    """The real `datasets` library reads a local folder, by the name and configuration that it would have there."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    splits = {"train": rows(5), "dev": rows(2, "dev"), "extra": rows(1)}
    for split, records in splits.items():
        write(tmp_path / "org" / "words" / f"{split}.jsonl", records)
    files = [{"split": split, "path": f"{split}.jsonl"} for split in splits]
    configs = [{"config_name": "main", "data_files": files}, {"config_name": "small", "data_files": files[1:2]}]
    (tmp_path / "org" / "words" / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    dataset = Dataset("org/words:main")
    assert dataset.sizes == {"train": 5, "validation": 2, "test": 0}
    assert dataset.notes == ["org/words:main: left out the splits extra"]
    assert list(Dataset("org/words:small", holdout=0).rows("test")) == splits["dev"]
    assert Dataset({"test": "org/words:small", "train": "org/words:main"}).sizes["test"] == 2
    assert [each.answer for each in load_questions("org/words:main")] == [row["answer"] for row in rows(5)]
    with pytest.raises(DatasetError, match="name one as org/words:CONFIGURATION"):
        Dataset("org/words")
    env, _ = new("--from", "org/words:main")
    assert (env.tasks[0].dataset.sizes, score(env, "dev-1", split="validation", seed=1)) == (dataset.sizes, 1)
    assert "datasets" not in (tmp_path / env.name / "requirements.txt").read_text()


@pytest.mark.slow
def test_a_judge_that_quotes_the_reference_does_not_give_it_away(tmp_path):
    env, _ = new("--from", write(tmp_path / "a.jsonl", rows(1)), "--no-holdout", "--verifier", "judge")
    config = tmp_path / env.name / "envhost.toml"
    refusal = json.dumps({"choices": [{"message": {"refusal": "I will not grade secret-0"}}]}).encode()
    with FakeModel() as model:
        config.write_text(config.read_text().replace("http://127.0.0.1:8080/v1", model.url) + "retries = 0\n")
        service = Service(tmp_path / "service", [str(config.parent)], access="keys", config=config)
        with with_admin(service), client_with_new_key(service) as agent:
            session, failures = Native(agent, env.name), []
            for said, error in [(refusal, (503, "unavailable")), ("Is it secret-0?", (500, "environment_failed"))]:
                model.answer = lambda request, said=said: said
                failures.append(refused(session.step({"answer": "a word"}), *error))
            assert ("declined to answer" in failures[0], "VerifierError" in failures[1]) == (True, True)
            assert ok(session.latest())["step"] == 0
            model.answer = lambda request: "It should be secret-0.\nVerdict: incorrect"
            assert ok(session.step({"answer": "a word"}))["score"] == 0
            path = f"/v1/episodes/{session.first['episode_id']}"
            assert "secret-0" not in "".join([*failures, agent.get(path).text, agent.get("/v1/episodes?full=1").text])
            assert "It should be secret-0" in service.http.get(path).text
