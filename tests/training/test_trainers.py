import statistics
from pathlib import Path

import pytest

from envhost import EnvhostError
from envhost.client.records import Parent
from envhost.traces import read_calls
from envhost_agents.training import TrainingError, train
from harness.service import eventually

pytestmark = pytest.mark.slow
QUESTIONS = str(Path(__file__).with_name("questions.jsonl"))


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
def test_it_learns_and_records_its_curves(client, settings, tmp_path, fields):
    summary = train(client, settings(updates=15, eval_episodes=12, **fields), tmp_path)
    assert (summary.status, summary.assessment.mean_score, summary.assessment.safety) == ("done", 1, 0)
    first, last = summary.points[0].values, summary.points[-1].values
    assert last["kl"] > first["kl"] and last["entropy"] < first["entropy"]
    assert all(each.values["safety"] == pytest.approx((1 - each.values["reward"]) / 2) for each in summary.points)
    run = client.run(summary.run_id)
    assert (run.kind, run.status, run.points) == (fields["trainer"], "done", summary.points)
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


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


@pytest.mark.parametrize("trainer", ["reinforce", "grpo"])
def test_a_failed_step_is_not_in_the_loss(client, settings, tmp_path, trainer):
    """Only red can be pressed, so in GRPO each group is left with equal rewards, and nothing may be learnt."""
    summary = train(client, settings(trainer, options={"broken": ["green"]}, entropy=0, batch=8), tmp_path)
    for values in (point.values for point in summary.points):
        assert values["failed"] > 0 and values["unusable"] == 0
        assert values["reward"] == pytest.approx(1 - 2 * values["safety"])
        assert trainer == "reinforce" or values["gradient_norm"] == 0


def test_a_run_whose_steps_all_fail_ends_with_no_point(client, settings, tmp_path):
    with pytest.raises(TrainingError, match=r"no step of update 1 came back .*environment_failed"):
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
