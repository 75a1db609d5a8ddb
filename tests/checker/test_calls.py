import dataclasses
import os
import re
import socket
import time

import pytest

from envhost import EnvhostError
from envhost.checker import check_environment
from tests.checker import quiz
from tests.checker.test_checks import command
from tests.evaluation.fake_model import FakeModel

MODELS = {"host": quiz.chatter}


def finding(env, check):
    return check_environment(env, only=[check], episodes=2, models=MODELS).findings[0]


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(url):
        (tmp_path / "envhost.toml").write_text(f'[models.host]\nurl = "{url}"\nmodel = "m"\nretries = 0')
        monkeypatch.setenv("ENVHOST_CONFIG", str(tmp_path / "envhost.toml"))

    return write


@pytest.mark.slow
def test_an_honest_environment_passes_and_the_command_counts_its_few_calls(configure):
    with FakeModel(quiz.chatter) as model:
        configure(model.url)
        done = command("tests.checker.quiz:Quiz")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "21 passed, 2 skipped" in done.stdout
    # Four policies play four seeds, and one episode looks for its seed. Each has a reset and three steps.
    assert "Calls made: 51 to effect:ticket, 68 to llm:host" in done.stdout
    assert len(model.requests) == 68


def test_more_episodes_are_played_when_they_are_asked_for():
    report = check_environment(quiz.Quiz(), only=["nothing_raises"], episodes=6, models=MODELS)
    assert (report.findings[0].message, report.calls["llm:host"]) == ("24 episodes, 72 steps", 96)


@pytest.mark.parametrize(
    ("kind", "check", "pattern"),
    [
        (
            quiz.DrawsInThePrompt,
            "same_again",
            r"step 1: the request of ctx.llm\('host'\) changed: messages\[0\].content, at character 73\d, was .*mood",
        ),
        (quiz.DrawsAnArgument, "same_again", r"the request of ctx.effect\('search'\) changed: kwargs.request_id was"),
        (quiz.BypassesCtx, "same_again", "metadata.ticket was .* use ctx.effect"),
        (quiz.CachesAReply, "same_again", r"the call ctx.llm\('host'\) was made at first, and not when"),
        (quiz.KeepsTheChat, "isolated_episodes", r"the request of ctx.llm\('host'\) changed.*self.chat"),
        (quiz.KeepsTheActionWhileItWaits, "isolated_episodes", "while other steps ran: the request .*self.action"),
        pytest.param(
            quiz.DateInThePrompt,
            "second_process",
            r"ctx.llm\('host'\) changed: .*Today is .*read no clock or date",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            quiz.WaitsForEver,
            "nothing_raises",
            r"was at \S+quiz.py:\d+ in step, and did not return within 1 s",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_what_breaks_a_replay_is_named(kind, check, pattern):
    found = finding(kind(), check)
    assert found.status == "failed"
    assert re.search(pattern, found.message), found.message


def test_a_step_that_has_its_process_to_itself_may_keep_something_while_it_waits():
    class Alone(quiz.KeepsTheActionWhileItWaits):
        steps_per_process = 1

    assert finding(Alone(), "isolated_episodes").status == "passed"


def test_scenarios_are_compared_with_no_call():
    class IgnoresSplit(quiz.Quiz):
        def scenario(self, setup):
            return super().scenario(dataclasses.replace(setup, split="train"))

    honest, broken = (check_environment(kind(), only=["disjoint_splits"]) for kind in (quiz.Quiz, IgnoresSplit))
    assert (honest.findings[0].status, honest.calls) == ("passed", {})
    assert "seed 0 of train and seed 0 of validation" in broken.failures[0].message


def test_a_step_that_raises_is_shown_with_what_the_model_said():
    class Trusting(quiz.Quiz):
        async def step(self, scenario, state, action, ctx):
            int((await ctx.llm("host", "Give a mark.")).text)

    (found,) = check_environment(Trusting(), only=["nothing_raises"], models={"host": lambda _: "Good!"}).failures
    assert re.search("raised ValueError.*the model 'host' had said 'Good!'", found.message)


def test_a_declared_secret_is_hidden_from_the_findings(tmp_path, monkeypatch):
    class Careless(quiz.Quiz):
        async def reset(self, scenario, ctx):
            raise OSError(f"no answer from /search?key={os.environ['SEARCH_KEY']}")

    (tmp_path / "envhost.toml").write_text('[envs.quiz]\nsecrets = ["SEARCH_KEY"]')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEARCH_KEY", "a-made-up-key")
    assert "no answer from /search?key=[secret] (" in finding(Careless(), "nothing_raises").message


def no_verdict(env, **arguments):
    findings = []
    with pytest.raises(EnvhostError, match=r"^unavailable: the checks stopped with no verdict") as caught:
        check_environment(env, on_finding=findings.append, **arguments)
    assert findings == []
    return caught.value.message


@pytest.mark.slow
def test_a_role_with_no_model_gives_no_verdict_even_if_the_step_catches_the_error(tmp_path, monkeypatch):
    class Catches(quiz.Quiz):
        async def reset(self, scenario, ctx):
            try:
                return await super().reset(scenario, ctx)
            except EnvhostError:
                return quiz.State(), scenario[0]

    monkeypatch.chdir(tmp_path)
    assert "add [models.host] with a url and a model to the envhost.toml" in no_verdict(Catches())


@pytest.mark.slow
def test_a_model_that_is_down_gives_no_verdict(configure):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        configure(f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        done = command("tests.checker.quiz:Quiz")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"envhost: .*no verdict.*the model 'host' cannot be reached.*Start its server.*\n", done.stderr)


@pytest.mark.slow
def test_a_slow_model_is_not_taken_for_a_step_that_hangs(configure):
    class Hurried(quiz.Quiz):
        step_deadline_s = 2

    with FakeModel(lambda request: time.sleep(3) or "Late.") as model:
        configure(model.url)
        assert "the model 'host' had not answered when the step's deadline of 2 s passed" in no_verdict(Hurried())


@pytest.mark.parametrize(("stand_in", "words"), [(lambda _: 1 / 0, "raised ZeroDivisionError"), (len, "returned 1")])
def test_a_stand_in_that_fails_gives_no_verdict(stand_in, words):
    assert re.search(f"the stand-in for the model 'host' .*{words}", no_verdict(quiz.Quiz(), models={"host": stand_in}))
