"""Each sample as the answer to an environment's own call."""

import json
from functools import partial

import pytest

from envhost import EnvhostError, play
from tests.replies import samples
from tests.replies.marks import Marks


@pytest.fixture
def ask(model, tmp_path, monkeypatch):
    """Plays an episode whose steps get these samples, and gives the last reply."""

    def asking(*names):
        left = list(names)
        options = {"asks": True, "rounds": len(names)}
        played = play(Marks(), lambda observation: {"reason": left.pop(0), "score": 1}, options=options)
        return played.outcomes[-1].observation

    model.answer = lambda request: samples.answer_with(request["messages"][0]["content"], request)
    (tmp_path / "envhost.toml").write_text(f'[models.helper]\nurl = "{model.url}"\nmodel = "m"\n')
    monkeypatch.chdir(tmp_path)
    return asking


def failure_of(asking):
    with pytest.raises(EnvhostError) as caught:
        asking()
    return caught.value


@pytest.mark.parametrize("name", samples.READ)
def test_the_text_is_the_answer_alone(ask, name):
    assert ask(name).text == samples.RIGHT


def test_what_a_model_refuses_is_learnt_once_and_said(ask, model, caplog):
    ask(*["reasoning model"] * 3)
    assert len(model.requests) == 2 + 3
    assert (model.requests[-1]["max_completion_tokens"], "temperature" in model.requests[-1]) == (50, False)
    assert caplog.messages == [
        "m refuses max_tokens, so it is sent as max_completion_tokens",
        "m refuses temperature, so it is left out",
    ]


@pytest.mark.parametrize("name", samples.HALF_AN_EMOJI)
def test_half_an_emoji_does_not_fail_the_step(ask, name):
    assert json.loads(ask(name).text)["score"] == 0.75


@pytest.mark.parametrize("name", samples.CUT_OFF_IN_TEXT)
def test_text_that_was_cut_off_says_so(ask, name):
    assert ask(name).finish_reason == "length"


@pytest.mark.parametrize(
    "names", [*([name] for name in samples.CUT_OFF_BEFORE_TEXT), ["no opening tag", "cut-off untagged reasoning"]]
)
def test_reasoning_that_was_cut_off_is_no_answer(ask, names):
    assert "raise max_tokens" in failure_of(partial(ask, *names)).message


@pytest.mark.parametrize("name", samples.MODELS_FAULT | samples.PROVIDERS_FAULT)
def test_a_spoilt_reply_fails_the_step_with_its_cause(ask, name):
    assert (samples.MODELS_FAULT | samples.PROVIDERS_FAULT)[name][1] in failure_of(partial(ask, name)).message


@pytest.mark.parametrize("name", samples.OVERFLOWS | samples.NO_CREDIT)
def test_what_cannot_pass_is_not_tried_again(ask, model, name):
    failure = failure_of(partial(ask, name))
    assert (failure.code, len(model.requests)) == ("environment_failed", 1)
    assert ("too long for its context" if name in samples.OVERFLOWS else "no credit left") in failure.message
