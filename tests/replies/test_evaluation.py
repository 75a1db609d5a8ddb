"""Each sample as the answer of a model that is evaluated."""

import json
from functools import partial

import pytest

from envhost import AsyncClient
from envhost_agents.evaluation import EvaluationError, ModelSettings, Settings, evaluate, markdown
from tests.replies import samples

pytestmark = pytest.mark.slow


@pytest.fixture
async def client(host):
    async with AsyncClient(host.url) as connected:
        yield connected


@pytest.fixture
def run(client, model):
    """Evaluates a model that sends these samples, and right answers after them."""

    async def running(*names, episodes=1, options=None, where=None, **more):
        left = list(names)
        model.answer = lambda request: samples.answer_with(left.pop(0), request) if left else samples.RIGHT
        chosen = ModelSettings(name="fake", base_url=model.url, **{"repairs": 0, "retries": 1, **more})
        settings = Settings(env="marks", policy="llm", episodes=episodes, options=options or {}, model=chosen)
        return await evaluate(client, settings, concurrency=1, **where or {})

    return running


@pytest.mark.parametrize("name", samples.READ | samples.HALF_AN_EMOJI)
async def test_the_action_is_played(run, client, name):
    report = await run(*[name] * 3, retries=0)
    episode = await client.episode(report.results[0].episode_id)
    assert (report.mean_score, report.mistakes) == (0.75, 0)
    assert episode.steps[1].action["reason"] == ("fine" if name in samples.READ else "fine\ufffd")


@pytest.mark.parametrize("in_folder", [True, False])
async def test_what_a_model_refuses_is_learnt_once_and_stays_in_the_record(run, client, model, tmp_path, in_folder):
    where = {"folder": tmp_path} if in_folder else {"run_id": "adjusted"}
    await run(*["reasoning model"] * 9, episodes=3, where=where)
    assert len(model.requests) == 2 + 3
    assert (model.requests[-1]["max_completion_tokens"], "temperature" in model.requests[-1]) == (2048, False)
    report = await run(episodes=3, where=where)
    assert report.adjusted == {"max_tokens": "max_completion_tokens", "temperature": None}
    assert (await client.run(report.run_id)).summary["adjusted"] == report.adjusted
    assert "refuses temperature, so it is left out" in markdown.headline(report)


@pytest.mark.parametrize("more", [{}, {"max_tokens": None}])
async def test_a_limit_may_be_given_as_max_completion_tokens(run, model, more):
    report = await run(*["reasoning model"] * 9, extra={"max_completion_tokens": 8000, **more})
    assert (report.mean_score, report.adjusted) == (0.75, {"temperature": None})
    assert model.requests[-1]["max_completion_tokens"] == 8000


@pytest.mark.parametrize("name", samples.CUT_OFF)
async def test_a_cut_off_reply_is_never_played_and_stays_in_the_mean(run, name):
    report = await run(name, episodes=2)
    assert (report.mean_score, report.forfeited, report.mistakes, report.cut_off) == (0.375, 1, 1, 1)
    assert report.results[0].steps == 0
    assert "--max-tokens" in report.results[0].reason


async def test_a_cut_off_reply_may_be_mended_and_is_still_reported(run, model):
    report = await run("cut-off answer", repairs=1)
    assert (report.mean_score, report.cut_off) == (0.75, 1)
    assert "cut off" in model.requests[1]["messages"][-1]["content"]
    assert "a larger --max-tokens" in markdown.headline(report)


@pytest.mark.parametrize(
    ("name", "constrain", "cut_off"),
    [("padded with spaces", True, 0), ("padded with spaces", False, 1), ("cut-off answer", True, 1)],
)
async def test_a_whole_object_is_not_cut_off_if_nothing_else_could_follow_it(run, name, constrain, cut_off):
    report = await run(name, constrain=constrain)
    assert (report.cut_off, report.forfeited) == (cut_off, cut_off)


@pytest.mark.parametrize("name", samples.MODELS_FAULT)
async def test_the_model_s_own_fault_is_a_forfeit_with_its_cause(run, name):
    report = await run(name, episodes=2)
    assert (report.mean_score, report.forfeited, report.failed) == (0.375, 1, 0)
    assert samples.MODELS_FAULT[name][1] in report.results[0].reason


@pytest.mark.parametrize("name", samples.PROVIDERS_FAULT)
async def test_a_provider_s_failure_stays_out_of_the_mean(run, name):
    report = await run(name, episodes=2, retries=0)
    assert (report.mean_score, report.forfeited, report.failed, report.mistakes) == (0.75, 0, 1, 0)
    assert samples.PROVIDERS_FAULT[name][1] in report.results[0].reason


async def test_the_tokens_of_a_reply_that_was_asked_for_again_are_counted(run):
    report = await run("finish_reason error")
    assert (report.mean_score, report.mistakes, report.tokens) == (0.75, 0, {"prompt": 20, "completion": 4})


@pytest.mark.parametrize("name", samples.OVERFLOWS)
async def test_a_prompt_that_overflows_is_sent_again_without_its_history(run, model, name):
    report = await run("parts", name, options={"rounds": 2})
    assert (report.mean_score, report.shortened) == (0.75, 1)
    assert [len(request["messages"]) for request in model.requests] == [2, 4, 2]
    assert "Lower --history" in markdown.headline(report)


async def test_a_prompt_that_cannot_be_shortened_names_the_remedy(run):
    report = await run("overflow as 422")
    assert (report.failed, report.mean_score) == (1, None)
    assert "lower --max-tokens" in report.results[0].reason


@pytest.mark.parametrize("name", samples.NO_CREDIT)
async def test_a_run_with_no_credit_left_stops_at_once_and_can_be_resumed(run, model, tmp_path, name):
    run = partial(run, episodes=3, where={"folder": tmp_path})
    with pytest.raises(EvaluationError, match="no credit left"):
        await run("parts", name)
    assert len(model.requests) == 2
    report = await run()
    assert (report.episodes, report.failed, report.mean_score, len(model.requests)) == (3, 0, 0.75, 4)


async def test_a_run_stops_at_once_when_the_environment_s_model_has_no_credit_left(client, model, hosts_model):
    model.answer = lambda request: json.dumps({"reason": "insufficient_quota", "score": 1})
    chosen = ModelSettings(name="fake", base_url=model.url)
    with pytest.raises(EvaluationError, match="'helper' has no credit left"):
        await evaluate(client, Settings(env="marks", policy="llm", options={"asks": True}, model=chosen), concurrency=1)
    assert sum(each["messages"][0]["content"] == "insufficient_quota" for each in hosts_model.requests) == 1
