import itertools
import re
import statistics
from collections import Counter
from concurrent.futures import Future
from pathlib import Path

import pytest

from envhost import EnvhostError, Setup
from envhost.client.blocking import Batch
from envhost.client.records import Parent
from envhost.traces import read_calls
from envhost_agents import crashes
from envhost_agents.training import TrainingError, train
from harness.service import eventually
from tests.training.lamps import Lamps, Options

pytestmark = pytest.mark.slow
QUESTIONS = str(Path(__file__).with_name("questions.jsonl"))
SEEDS = range(500, 521)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(crashes, "PAUSES_S", (0,))


def episodes_of(client, run_id, count):
    def found():
        return [client.episode(each.episode_id) for each in client.episodes(labels={"run": run_id})]

    return eventually(lambda: len(episodes := found()) == count and episodes, what=f"{count} archived episodes")


@pytest.mark.parametrize(
    "fields",
    [
        {"trainer": "reinforce", "batch": 8},
        {"trainer": "reinforce", "adapt": "head", "learning_rate": 0.2, "options": {"lamps": 2}, "discount": 0.5},
        {"trainer": "grpo", "scale": "none", "group": 4},
        {"trainer": "grpo", "scale": "std", "group": 4},
    ],
)
def test_it_learns_and_records_its_curves(client, settings, tmp_path, caplog, fields):
    summary = train(client, settings(updates=15, eval_episodes=12, **fields), tmp_path)
    assert (summary.status, summary.assessment.mean_score, summary.assessment.safety) == ("done", 1, 0)
    first, last = summary.points[0].values, summary.points[-1].values
    assert last["kl"] > first["kl"] and last["entropy"] < first["entropy"]
    assert all(each.values["safety"] == pytest.approx((1 - each.values["reward"]) / 2) for each in summary.points)
    run = client.run(summary.run_id)
    assert (run.kind, run.status, run.points) == (fields["trainer"], "done", summary.points)
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "collapsing" not in caplog.text


def test_the_saved_adapter_is_the_trained_policy_for_plain_peft(client, settings, tiny, tmp_path):
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    train(client, settings(adapt="head", learning_rate=0.2, updates=10), tmp_path)
    model, words = AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter"), AutoTokenizer.from_pretrained(tiny)
    system = {"role": "system", "content": "Press the button of its colour.\n\nReply with one of: red, green."}
    for colour, other in (("red", "green"), ("green", "red")):
        chat = [system, {"role": "user", "content": f"The lamp is {colour}"}]
        logits = model(**words.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")).logits[0, -1]
        assert logits[words.encode(colour)[0]] > logits[words.encode(other)[0]] + 1


@pytest.mark.parametrize("fields", [{"trainer": "grpo", "group": 2}, {"actions": "write", "temperature": 0.5}])
def test_every_sample_is_in_a_trace_with_its_tokens_and_log_probabilities(client, settings, tiny, tmp_path, fields):
    """The written replies hold no action, so no step carries them."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    run = settings(updates=2, batch=2, options={"lamps": 2}, **fields)
    model, words = AutoModelForCausalLM.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)
    episodes = episodes_of(client, train(client, run, tmp_path).run_id, 4 if run.actions == "write" else 20)
    traces = [list(read_calls(each.traces)) for each in episodes]
    assert [len(calls) for calls in traces] == [max(1, len(each.steps) - 1) for each in episodes]
    assert {call.policy_version for calls in traces for call in calls} == {0, 1}
    choices = [words.encode(colour)[0] for colour in ("red", "green")]
    for call in (call for calls in traces for call in calls if call.policy_version == 0):
        prompt, reply = call.prompt_token_ids, call.completion_token_ids
        assert words.decode(prompt) == words.apply_chat_template(call.messages, tokenize=False)
        logits = model(torch.tensor([[*prompt, *reply]])).logits[0, len(prompt) - 1 : -1] / run.temperature
        if run.actions != "write":
            logits, reply = logits[:, choices], [choices.index(reply[0])]
        assert call.logprobs == pytest.approx(logits.log_softmax(-1)[range(len(reply)), reply].tolist(), abs=1e-3)


def test_grpo_scores_each_sample_on_a_fork_and_steps_with_the_best(client, settings, tmp_path):
    summary = train(client, settings("grpo", updates=1, batch=2, group=5, options={"lamps": 2}), tmp_path)
    episodes = episodes_of(client, summary.run_id, 2 + 2 * 2 * 5)
    real = [each for each in episodes if each.parent is None]
    assert summary.assessment is None and {each.labels["best_of"] for each in real} == {"5"}
    tried = []
    for episode in real:
        for step in (0, 1):
            parent = Parent(episode_id=episode.episode_id, step=step)
            rewards = [each.steps[step + 1].reward for each in episodes if each.parent == parent]
            assert len(rewards) == 5 and episode.steps[step + 1].reward == max(rewards)
            tried += rewards
    assert summary.points[0].values["reward"] == pytest.approx(statistics.fmean(tried)) and min(tried) == -1


def test_only_whole_episodes_teach_a_look_up(client, settings, tmp_path):
    usual = {
        "env": "dark",
        "adapt": "head",
        "learning_rate": 0.1,
        "updates": 25,
        "group": 4,
        "entropy": 0.4,
        "eval_episodes": 8,
    }
    by_steps = train(client, settings("grpo", **usual), tmp_path / "steps")
    whole = train(client, settings("grpo", whole_episodes=True, **usual), tmp_path / "whole")
    assert (by_steps.assessment.mean_reward, whole.assessment.mean_reward) == (0, pytest.approx(0.9))
    assert "The trained model is no better than the best constant policy." in by_steps.warnings


def test_whole_episodes_are_forked_from_the_reset_and_earn_what_the_journal_holds(client, settings, tmp_path):
    run = settings("grpo", whole_episodes=True, updates=1, batch=2, group=3, options={"lamps": 3})
    summary = train(client, run, tmp_path)
    episodes = episodes_of(client, summary.run_id, 6)
    firsts = [Parent(episode_id=each.episode_id, step=0) for each in episodes if each.parent is None]
    assert [sum(each.parent == first for each in episodes) for first in firsts] == [2, 2]
    assert [len(list(read_calls(each.traces))) for each in episodes] == [3] * 6
    returns = [sum(step.reward for step in each.steps[1:]) for each in episodes]
    assert summary.points[0].values["episode_reward"] == pytest.approx(statistics.fmean(returns))


def test_a_run_ends_beside_the_untrained_model_and_the_best_constant(client, settings, tmp_path):
    assessed = {"eval_episodes": 21, "eval_seed": 500}
    before = train(client, settings("grpo", updates=0, **assessed), tmp_path).assessment
    summary = train(client, settings("grpo", updates=15, group=4, **assessed), tmp_path)
    found, lamps = (
        summary.assessment,
        [Lamps().scenario(Setup("press", "validation", seed, Options())) for seed in SEEDS],
    )
    colour, count = Counter(colours[0] for colours, _ in lamps).most_common(1)[0]
    assert (found.constant.name, found.constant.mean_score) == (f"always {colour}", pytest.approx(count / 21))
    assert found.untrained.rewards == before.rewards != found.rewards
    for other in (found.untrained, found.constant):
        assert 0 < other.gain_ci95[0] < other.gain == pytest.approx(found.mean_reward - other.mean_reward)
    recorded = client.run(summary.run_id).summary
    assert (recorded["assessment"]["constant"]["gain"], recorded["warnings"]) == (found.constant.gain, [])
    played = episodes_of(client, summary.run_id, 15 * 4 * (1 + 4) + 21)
    assert sorted(each.seed for each in played if each.split == "validation") == list(SEEDS)


@pytest.mark.parametrize("fields", [{}, {"trainer": "grpo"}, {"trainer": "grpo", "whole_episodes": True}])
def test_an_action_that_crashes_is_unlearnt_and_the_collapse_is_noticed(client, settings, tmp_path, caplog, fields):
    run = settings(options={"broken": ["green"]}, entropy=0, batch=6, group=3, updates=14, **fields)
    summary = train(client, run, tmp_path)
    first, last = summary.points[0].values, summary.points[-1].values
    assert first["crashed"] > last["crashed"] == 0 == first["failed"] == first["unusable"]
    assert first["reward"] == pytest.approx(1 - 2 * first["safety"] - 4 * first["crashed"])
    assert "the button is broken" in caplog.text and last["commonest"] == 1
    assert re.search(r'collapsing: \d+% .* were \{"press": "red"\}', caplog.text)


@pytest.mark.parametrize("trainer", ["reinforce", "grpo"])
@pytest.mark.parametrize("lost", [1, 3])
def test_an_outage_is_no_reward_and_ends_a_run_if_it_takes_most_rollouts(
    client, settings, tmp_path, monkeypatch, trainer, lost
):
    def step(self, session, action, trace):
        if next(turns) >= lost:
            return real(self, session, action, trace=trace)
        (failed := Future()).set_exception(EnvhostError("unavailable", "the journal is down"))
        return failed

    real, turns = Batch.step, itertools.cycle(range(4))
    monkeypatch.setattr(Batch, "step", step)
    if lost > 2:
        with pytest.raises(TrainingError, match=r"most rollouts of update 1 failed .*the journal is down"):
            train(client, settings(trainer), tmp_path)
    else:
        for values in (point.values for point in train(client, settings(trainer), tmp_path).points):
            assert values["failed"] > 0 == values["crashed"]
            assert values["reward"] == pytest.approx(1 - 2 * values["safety"])


def test_skipping_the_samples_with_no_advantage_changes_no_step(client, settings, tmp_path):
    """The least bonus has every sample scored."""
    skipping, scoring = (
        train(client, settings("grpo", batch=2, group=2, updates=6, entropy=bonus), tmp_path / str(bonus)).points
        for bonus in (0, 1e-20)
    )
    norms = [point.values["gradient_norm"] for point in skipping]
    assert norms == pytest.approx([point.values["gradient_norm"] for point in scoring], abs=1e-3)
    assert 0 in norms[1:-1] and norms[-1]


def test_a_run_whose_steps_all_fail_ends_with_no_point(client, settings, tmp_path):
    with pytest.raises(TrainingError, match=r"most rollouts of update 1 failed .*environment_failed"):
        train(client, settings(options={"broken": ["red", "green"]}), tmp_path, run_id="all-fail")
    assert (client.run("all-fail").status, client.run("all-fail").points) == ("failed", [])


@pytest.mark.parametrize("trainer", ["reinforce", "grpo"])
def test_a_reply_with_no_action_is_the_models_mistake(client, settings, tmp_path, trainer):
    summary = train(client, settings(trainer, actions="write", updates=1, batch=2, group=2, eval_episodes=2), tmp_path)
    values = summary.points[0].values
    assert (values["unusable"], values["reward"], values["failed"]) == (1, -3, 0)
    assert (summary.assessment.rewards, summary.assessment.mean_score) == ([-3, -3], 0)


def test_questions_take_their_share_and_have_their_own_curve(client, settings, tmp_path):
    summary = train(client, settings(dataset=QUESTIONS, dataset_share=0.125, updates=4), tmp_path)
    assert [point.values.get("questions") for point in summary.points] == [None, 1, None, 1]
    assert {"answer_reward", "answer_kl", "reward"} <= summary.points[1].values.keys()
    episodes_of(client, summary.run_id, 14)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"task": "none"}, "choose from press"),
        ({"options": {"lmps": 1}}, "lmps"),
        ({"model": "/none/x"}, "cannot load"),
    ],
)
def test_a_bad_request_is_named(client, settings, tmp_path, fields, message):
    with pytest.raises(EnvhostError, match=message):
        train(client, settings(**fields), tmp_path)
    assert train(client, settings(updates=0), tmp_path).status == "done"
