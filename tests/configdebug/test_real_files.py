"""Other people's files, from ENVHOST_TEST_DATA. Run with -s to see each format's count and what is missed."""

import pytest

from envhost import InvalidOptions, play
from envhost_configdebug.documents.schemas.json_schema import shipped_names
from harness.tools import outside_data
from tests.support.configdebug import DIFFICULTIES, ENV, FORMATS, accepted, findings, grade, puzzle, refusal

REPORT_PREFIXES = {"k8s": "kubernetes", "actions": "github-actions"}


def files(file_type, label):
    return sorted(outside_data("configs", file_type, label).glob("*"))


def text_of(path):
    return path.read_bytes().decode()


def schema_of(path):
    """A JSON or YAML file's schema is named before the `--`. Those that check-jsonschema lacks are left out."""
    name = path.name.partition("--")[0].removesuffix("-2.0")
    return name if path.parents[1].name in ("json", "yaml") and name in shipped_names() else None


def check_share(file_type, label, miss, share):
    paths = files(file_type, label)
    missed = {path.name: reason for path in paths if (reason := miss(file_type, path))}
    print(f"\n{file_type} {label}: {len(paths) - len(missed)} of {len(paths)}", *missed.items(), sep="\n  ")
    assert paths
    assert len(missed) <= (1 - share) * len(paths) + 1e-9, missed


def miss_in_valid(file_type, path):
    for seed, difficulty in enumerate(DIFFICULTIES):
        options = {"file_type": file_type, "config": text_of(path), "schema": schema_of(path), "difficulty": difficulty}
        try:
            rollout = play(ENV, ENV.oracle(), seed=seed, options=options)
        except InvalidOptions as error:
            return error.message
        task = rollout.scenario[0]
        if (rollout.score, grade(task, text_of(path)), grade(task, task.broken)) != (0.99, 0.99, 0.01):
            return f"misgraded on {difficulty}"
    return None


def miss_in_invalid(file_type, path):
    try:
        puzzle(file_type, config=text_of(path))
    except InvalidOptions as error:
        found = findings(file_type, text_of(path))
        assert found and str(found[0].line) in error.message and found[0].message[:100] in error.message
        assert grade(puzzle(file_type, broken_config=text_of(path)), text_of(path)) == 0.01
        return None
    return "accepted"


@pytest.mark.slow
@pytest.mark.parametrize("file_type", [each for each in FORMATS if each != "dockerfile"])
def test_valid_files_get_faults_and_the_original_repairs_them(file_type):
    check_share(file_type, "valid", miss_in_valid, 0.95)


@pytest.mark.parametrize("file_type", [each for each in FORMATS if each not in ("json", "yaml")])
def test_invalid_files_are_refused_with_the_line_and_the_cause(file_type):
    check_share(file_type, "invalid", miss_in_invalid, 0.9)


@pytest.mark.parametrize("file_type", FORMATS)
def test_reported_faults_are_caught_and_their_repairs_solve_them(file_type):
    folders = {folder: folder.name.partition("-")[0] for folder in outside_data("configs", "reports").iterdir()}
    own = [folder for folder, prefix in folders.items() if REPORT_PREFIXES.get(prefix, prefix) == file_type]
    assert own
    for folder in own:
        broken, fixed = (text_of(next(folder.glob(f"{name}.*"))) for name in ("broken", "fixed"))
        task = puzzle(file_type, broken_config=broken)
        assert grade(task, fixed) == 0.99, folder.name
        assert max(grade(task, text) for text in (broken, "", "{}", FORMATS[file_type].minimal)) <= 0.1, folder.name


def reported(case, name):
    return text_of(next(outside_data("failing", case).glob(f"{name}.*")))


@pytest.mark.parametrize(
    ("case", "file_type", "tolerate"),
    [
        ("actions-always-true-if", "github-actions", True),
        ("actions-concurrency-queue", "github-actions", False),
        ("actions-new-runner-label", "github-actions", False),
        ("actions-unknown-activity-type", "github-actions", True),
        ("compose-override-file", "compose", True),
        ("json-comments", "json", True),
        ("k8s-kustomize-base", "kubernetes", True),
        ("nginx-server-snippet", "nginx", False),
        ("yaml-one-list", "yaml", False),
    ],
)
def test_working_files_that_were_reported_as_refused_are_accepted(case, file_type, tolerate):
    accepted(file_type, reported(case, "config"), tolerate=tolerate)


def test_the_reported_override_is_accepted_with_its_base_and_explained_without():
    override, base = (reported("compose-override-file", name) for name in ("config", "base"))
    accepted("compose", override, context={"base.yaml": base})
    assert all(words in refusal("compose", config=override) for words in ("override file", "context", "tolerate"))


@pytest.mark.parametrize("case", ["compose-unescaped-dollar", "nginx-unknown-variable-in-site"])
def test_broken_files_that_were_reported_as_passing_are_caught(case):
    task = puzzle(case.partition("-")[0], broken_config=reported(case, "broken"))
    assert (grade(task, reported(case, "fixed")), grade(task, task.broken)) == (0.99, 0.01)
