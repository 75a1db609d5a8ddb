"""What actionlint is shown of a workflow, and that it agrees with our rules."""

import json
import random

import pytest

from envhost_configdebug.common.base import Sample
from envhost_configdebug.documents.syntax.nodes import written
from envhost_configdebug.documents.syntax.yaml_reader import load
from envhost_configdebug.formats.actions import FORMAT, tool
from envhost_configdebug.formats.actions.syntax import known
from tests.configdebug.workflows import ACCEPTED, DIFFERENT, REFUSED, SAME, SILENT, WORKFLOW, edited
from tests.support.configdebug import findings, programs


def actionlint(texts):
    return FORMAT.judge([Sample(text) for text in texts], programs("github-actions"))


@pytest.mark.parametrize(
    "text",
    [
        "steps: [{uses: ./../private}]\n",
        'steps: [{"us\\x65s": "\\x2e/../private"}]\n',
        "a: &path ./../private\nsteps: [{uses: *path}]\n",
        "a: &step {uses: ./../private}\nsteps: [*step, {<<: *step}]\n",
        "steps:\n  - uses: >-\n      ./../private\n",
    ],
)
def test_actionlint_is_never_shown_a_local_path(text):
    assert {each["uses"] for each in load(tool.without_local_paths(text)).value["steps"]} == {"./local"}


def test_a_file_that_could_hide_a_path_from_our_parser_is_refused_unseen():
    [verdict] = tool.verdicts(['a: 1\na: 2\nuses: "\\x2e/private"\n'], "no-such-program")
    assert not verdict.accepted
    assert "./" not in tool.without_local_paths("a: 1\na: 2\nuses: ./private\n")


@pytest.mark.slow
def test_actionlint_agrees_on_every_case_above():
    cases = REFUSED + SILENT + ACCEPTED + SAME + DIFFERENT
    verdicts = actionlint([edited(*case[:2]) for case in cases])
    assert [(case, got) for case, got in zip(cases, verdicts, strict=True) if got.accepted == (case in REFUSED)] == []


@pytest.mark.slow
def test_actionlint_agrees_on_each_known_action():
    calls = [
        {"uses": uses} | ({"with": dict.fromkeys(names, "1")} if names else {})
        for uses, action in known.actions().items()
        for names in [[name for name in action.inputs if name not in (*action.deprecated, "*")]]
    ]
    jobs = [{"runs-on": "linux", "steps": [call]} for call in calls]
    verdicts = actionlint([json.dumps({"on": "push", "jobs": {"a": job}}) for job in jobs])
    assert [verdict.accepted for verdict in verdicts] == [not action.retired for action in known.actions().values()]


@pytest.mark.slow
def test_actionlint_agrees_on_faults_that_we_never_inject():
    rng, texts = random.Random(0), []
    expressions = ("github.sha", "secrets.token", "matrix.size", "env.A", "fromJSON(vars.A)", "github.event")
    others = [{}, [], "", "x", "Not A_name!", 0, True, ["x"], {"x": "y"}, *(f"${{{{ {e} }}}}" for e in expressions)]
    for route, _, _ in written(load(WORKFLOW)):
        for value in rng.sample(others, 4):
            root = load(WORKFLOW)
            root.at(route[:-1]).value[route[-1]] = value
            texts.append(json.dumps(root.value))
    results = zip(texts, actionlint(texts), strict=True)
    disputed = [got for text, got in results if got.accepted != all(f.silent for f in findings("github-actions", text))]
    print(f"\n{len(texts) - len(disputed)} of {len(texts)} agree")
    assert len(disputed) <= 0.02 * len(texts), disputed
