"""What holds for a whole run in every adapter: its label, its end, its failures, and a new version."""

import contextlib
import pickle
import subprocess
import sys

import pytest

from envhost import Client, EnvhostError
from envhost_agents.adapters import EnvironmentFactory, GymEnv, GymVectorEnv
from envhost_agents.adapters.episodes import ChatEpisode, EpisodeSource
from envhost_agents.adapters.failures import FailureMonitor
from harness.service import MOODY, Service
from tests.adapters import variants
from tests.adapters.served import journalled


def test_a_run_has_one_label_also_in_a_pickled_copy_and_closes_its_sessions(full_service, client):
    factory = EnvironmentFactory("moody", labels={"team": "a"}, url=full_service.url)
    copy, vector = pickle.loads(pickle.dumps(factory)), GymVectorEnv("moody", 2, run=factory.run, client=client)
    factory().reset(seed=0), copy().reset(seed=0), vector.reset()
    assert len(list(client.sessions(labels={"run": factory.run}))) == 4
    factory.close()
    assert len(list(client.sessions(labels={"run": factory.run}))) == 3
    copy.close(), vector.close()
    assert sum("team" in each.labels for each in journalled(client.url, factory.run, 4).values()) == 2
    assert EnvironmentFactory("moody").run != factory.run


@pytest.mark.parametrize("labels", [{"run": "mine"}, {str(number): "x" for number in range(32)}])
def test_the_users_labels_stand(client, labels):
    with GymEnv("moody", labels=labels, client=client) as env:
        env.reset()
        assert client.episode(env.episode_id).labels == labels


@pytest.mark.slow
def test_a_trainer_that_dies_half_way_leaves_no_session(full_service):
    program = """
import sys
from envhost_agents.adapters import EnvironmentFactory, GymEnv
rollout, env = EnvironmentFactory("moody", run="died")(), GymEnv("moody", run="died")
rollout.reset(seed=0), env.reset()
sys.exit(str(sys.modules.keys() & {"trl", "skyrl_gym", "verifiers", "stable_baselines3", "torch"}))"""
    done = subprocess.run([sys.executable, "-c", program], env=full_service.variables, capture_output=True, text=True)
    assert done.stderr == "set()\n"
    assert [each.status for each in journalled(full_service.url, "died", 2).values()] == ["abandoned"] * 2


def test_a_trainers_child_process_leaves_no_session_although_it_never_reaches_atexit(full_service):
    program = """
import multiprocessing
from envhost_agents.adapters import EnvironmentFactory
rollouts = []
def work():
    rollouts.append(EnvironmentFactory("moody", run="child")())
    rollouts[0].reset(seed=0)
multiprocessing.get_context("fork").Process(target=work).start()"""
    subprocess.run([sys.executable, "-c", program], env=full_service.variables, check=True)
    assert [each.status for each in journalled(full_service.url, "child", 1).values()] == ["abandoned"]


@pytest.mark.parametrize(
    "reply", ["", "{", '{"add": 13}', '{"do": "\\ud83d", "add": 13}', '{"seconds": NaN}', "\ud83d", '{"do": "nan"}']
)
def test_no_reply_passes_for_an_outage(full_service, reply):
    with contextlib.closing(EpisodeSource("moody", url=full_service.url)) as episodes:
        conversation = ChatEpisode(episodes)
        conversation.open({"seed": 0})
        assert conversation.reply('{"add": 2}') and conversation.reply(reply) is None
        assert conversation.reward() == 2 - 1000


def test_a_run_stops_when_most_recent_rollouts_fail(full_service, client):
    rollout = EnvironmentFactory("moody", url=full_service.url)()
    with GymEnv("moody", options={"goal": 1}, forfeit_mistakes=True, client=client) as env:
        for seed, do in enumerate(["", "raise"] * 11 + ["raise"]):
            rollout.reset(seed=seed), env.reset()
            rollout.act(do=do), env.step({"do": do})
        for reset in (rollout.reset, env.reset):
            with pytest.raises(EnvhostError, match=r"11 of the last 20 rollouts of moody failed.*as asked"):
                reset(seed=0)


def test_one_crashing_group_stops_no_run_unless_it_is_all_that_the_run_plays():
    failures, crash = FailureMonitor("moody"), EnvhostError("environment_failed", "boom")
    for seed in range(40):
        for index in range(16):
            failures.note(crash if seed % 10 == 9 or index < 2 else None, seed)
            failures.raise_if_most_failed()
    failures = FailureMonitor("moody")
    for _ in range(256):
        failures.raise_if_most_failed()
        failures.note(crash, 0)
    with pytest.raises(EnvhostError, match="256 of the last 256 rollouts"):
        failures.raise_if_most_failed()


@pytest.mark.slow
def test_new_rollouts_follow_a_new_version(tmp_path):
    from transformers.utils import get_json_schema

    with Service(tmp_path, [MOODY, f"{variants.__name__}:Twin"]) as service, Client(service.url) as client:
        factory, separate = (
            EnvironmentFactory("moody", url=service.url, separate_tools=each) for each in (False, True)
        )
        rollouts, stale, env = [factory() for _ in range(12)], separate(), GymEnv("moody", client=client)
        episodes, listed = EpisodeSource("moody", url=service.url), rollouts[0].act
        for each in (*rollouts, stale, env):
            each.reset(seed=0)
        ChatEpisode(episodes).open({"seed": 0})
        twin = GymEnv("twin", client=client)
        service.stop()
        service.envs = [f"{variants.__name__}:{name}" for name in ("MoodyWithModes", "TwinWithChoices")]
        service.start()

        for rollout in rollouts:
            assert "unavailable" in rollout.act(add=1)
            assert (rollout.get_reward(), rollout.failure.code) == (None, "version_gone")
        rollout.reset(seed=0)
        rollout.act(add=1000, mode="fast")
        assert rollout.get_reward() == 1000 and type(factory()) is type(rollout)
        assert get_json_schema(listed)["function"]["parameters"]["required"] == ["mode"]

        with pytest.raises(EnvhostError, match=r"version 2 of moody has other tools \(slow, fast\)"):
            stale.reset(seed=0)
        (rollout := separate()).reset(seed=0)
        rollout.fast(add=1000)
        assert rollout.get_reward() == 1000

        env.reset()
        assert env.step('{"add": 3, "mode": "slow"}')[1] == 3
        assert ChatEpisode(episodes).open({"seed": 0})[0]["content"].startswith("Name a mode.")
        with pytest.raises(EnvhostError, match="version 2 of twin has other features or choices"):
            twin.reset()
        for each in (factory, separate, env, twin, episodes):
            each.close()
