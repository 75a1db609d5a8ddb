import dataclasses
import inspect
import pickle

import pytest

from envhost import EnvhostError
from envhost.traces import read_conversations
from envhost_agents.adapters import EnvironmentFactory
from tests.adapters.served import earned, journalled
from tests.adapters.trainers import tool_calling_model
from tests.manual.blocks import changed, find, python


@pytest.fixture(scope="module")
def moody(full_service):
    return EnvironmentFactory("moody", options={"goal": 5}, url=full_service.url)


def test_the_only_tool_is_the_action_and_the_factory_pickles(moody):
    rollout = moody()
    public = [name for name, _ in inspect.getmembers(type(rollout), inspect.isfunction) if name[0] != "_"]
    assert public == ["act", "get_reward", "reset"]
    assert type(rollout) is type(moody())
    assert pickle.loads(pickle.dumps(moody))().reset(seed=1) == rollout.reset(seed=1)


def test_a_row_decides_the_episode_and_the_reward_is_its_steps(moody, client):
    rollout = moody()
    rollout.reset(prompt=[], seed=4, task="more", goal=3, padding=None, self="another column")
    with pytest.raises(ValueError, match="thirteen"):
        rollout.act(add=13)
    rollout.act(add=1)
    assert rollout.act(add=2).endswith("The episode is over.")
    with pytest.raises(ValueError, match="over"):
        rollout.act(add=1)
    assert rollout.get_reward() == 3
    episode = client.episode(rollout.result.episode_id)
    assert (episode.task, episode.seed, episode.options, len(episode.steps)) == ("more", 4, {"goal": 3}, 3)
    with pytest.raises(EnvhostError, match="not_found"):
        client.resume(rollout.result.session_id)


def test_silence_does_not_dodge_a_penalty(moody):
    rollout = moody()
    rollout.reset(seed=0)
    assert rollout.get_reward() == -1000


@pytest.mark.parametrize(("forfeits", "told", "reward"), [(True, "fail", 2 - 1000), (False, "unavailable", None)])
def test_a_crash_earns_the_forfeit_or_nothing_and_spoils_no_later_rollout(moody, client, forfeits, told, reward):
    rollout = dataclasses.replace(moody, forfeit_crashes=forfeits)()
    rollout.reset(seed=0)
    rollout.act(add=2)
    assert told in rollout.act(do="raise")
    rollout.act(add=3)
    assert (rollout.get_reward(), rollout.failure.code) == (reward, "environment_failed")
    assert client.episode(rollout.result.episode_id).reason.startswith("forfeited: its action broke") == forfeits
    rollout.reset(seed=0)
    rollout.act(add=5)
    assert rollout.get_reward() == 5


@pytest.mark.parametrize(("row", "word"), [({}, "seed"), ({"seed": 0, "task": "none"}, "none")])
def test_a_bad_row_stops_the_run(moody, row, word):
    with pytest.raises((ValueError, EnvhostError), match=word):
        moody().reset(**row)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aegis", "cloudarena", "configdebug", "moody"])
def test_transformers_reads_the_actions_schema_back(full_service, client, name):
    from transformers.utils import get_json_schema

    tool = get_json_schema(EnvironmentFactory(name, url=full_service.url)().act)["function"]["parameters"]
    action = client.env(name).schemas["action"]
    assert (list(tool["properties"]), tool.get("required")) == (list(action["properties"]), action.get("required"))
    for field, schema in action["properties"].items():
        assert schema.get("enum") in (None, tool["properties"][field].get("enum"))


def fit_to_call(model, tokenizer, factory, prompt):
    """Teach the model to answer with a call that adds 1 or 2, and to say nothing to the tool's reply."""
    import torch

    rollout, chats = factory(), []
    for add in (1, 2):
        shown = rollout.reset(seed=0)
        call = {"type": "function", "function": {"name": "act", "arguments": {"add": add}}}
        chat = [prompt[0], {"role": "user", "content": shown}, {"role": "assistant", "tool_calls": [call]}]
        chat += [{"role": "tool", "content": rollout.act(add=add)}, {"role": "assistant", "content": ""}]
        chats.append(tokenizer.apply_chat_template(chat, tools=[rollout.act], tokenize=False))
    rollout.get_reward()
    ids = tokenizer(chats, return_tensors="pt").input_ids
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    start = len(tokenizer(chats[0].partition("<|im_start|>assistant")[0]).input_ids)
    labels = ids.masked_fill(torch.arange(ids.shape[1]) < start, -100)
    for _ in range(150):
        optimiser.zero_grad()
        model(input_ids=ids, labels=labels).loss.backward()
        optimiser.step()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:You are using 'environment_factory'")
def test_trls_trainer_learns_from_the_journals_rewards_through_a_kill(mortal, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    setup = {"url": mortal.url, "options": {"goal": 1}}
    factory = EnvironmentFactory("moody", **setup)
    model, tokenizer = tool_calling_model()
    fit_to_call(model, tokenizer, EnvironmentFactory("moody", **setup), factory.rows(1)[0]["prompt"])
    before = model.lm_head.weight.clone()
    given, chats = {}, {}

    def witness(prompts, completions, environments, **_):
        given.update({each.result.episode_id: each.get_reward() for each in environments})
        chats.update(zip(given, map(list.__add__, prompts, completions), strict=True))
        return [0.0] * len(environments)

    sizes = {"per_device_train_batch_size": 8, "num_generations": 8, "max_completion_length": 160, "max_steps": 1}
    config = GRPOConfig(tmp_path, **sizes, learning_rate=1e-3, logging_steps=1, use_cpu=True, bf16=False, report_to=[])
    rows = Dataset.from_list(factory.rows(1))
    rewards = [factory.record_traces, witness]
    trainer = GRPOTrainer(model, rewards, config, rows, processing_class=tokenizer, environment_factory=factory)
    kills = mortal.kills
    model.register_forward_pre_hook(lambda *_: mortal.kill_and_restart() if mortal.kills == kills else None)
    trainer.train()

    episodes = journalled(mortal.url, factory.run, 8)
    assert {step.action["add"] for each in episodes.values() for step in each.steps[1:]} == {1, 2}
    assert given == {episode_id: earned(each) for episode_id, each in episodes.items()} and mortal.kills == kills + 1
    for episode_id, chat in chats.items():
        [conversation] = read_conversations(episodes[episode_id].traces)
        assert conversation.messages == chat and [tool["function"]["name"] for tool in conversation.tools] == ["act"]
    logged = trainer.state.log_history[0]
    assert logged["rewards/moody/mean"] == pytest.approx(sum(given.values()) / 8)
    assert logged["grad_norm"] > 0 and not before.equal(model.lm_head.weight)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:You are using 'environment_factory'")
def test_a_row_chooses_its_environment_and_failures_stop_the_trainer(full_service, client, tmp_path, monkeypatch):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    monkeypatch.setenv("ENVHOST_URL", full_service.url)
    example = changed(find("docs/guides/training/adapters.md", "python", "factories = ")[0].text, ("500", "1"))
    names = python(f"from envhost_agents.adapters import EnvironmentFactory\n{example}")
    (model, tokenizer), prompts = tool_calling_model(), []

    def generate(input_ids, **settings):
        """The model is silent. After the first update, its sessions are lost before they are scored."""
        prompts.extend(tokenizer.batch_decode(input_ids))
        if trainer.state.global_step:
            client.close_sessions(env="aegis", labels={"run": "mixed"})
        return input_ids.new_tensor([[*row, tokenizer.eos_token_id] for row in input_ids.tolist()])

    sizes = {"per_device_train_batch_size": 4, "num_generations": 2, "max_steps": 20, "logging_steps": 1}
    config = GRPOConfig(tmp_path, **sizes, use_cpu=True, bf16=False, report_to=[])
    rows, factories = Dataset.from_list(names["rows"]), names["factories"]
    trainer = GRPOTrainer(model, [], config, rows, processing_class=tokenizer, environment_factory=factories)
    monkeypatch.setattr(model, "generate", generate)
    monkeypatch.setattr("envhost_agents.adapters.failures.RECENT", 2)
    with pytest.raises(EnvhostError, match="rollouts of aegis failed, the latest with not_found"):
        trainer.train()
    tools = {('"name": "approve"' in each, '"name": "resize"' in each) for each in prompts}
    assert tools == {(True, False), (False, True)}
    for name, factory in factories.items():
        with client.create(name, task="triage", seed=0) as session:
            assert trainer.state.log_history[0][f"rewards/{name}/mean"] == pytest.approx(session.forfeit())
        factory.close()
    assert list(client.sessions(labels={"run": "mixed"})) == []
