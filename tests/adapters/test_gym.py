import numpy as np
import pytest
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from envhost import Client, EnvhostError
from envhost_agents.adapters import EnvironmentFactory, GymEnv, GymVectorEnv
from envhost_store.journal import layout
from harness.service import MOODY, Service, eventually
from tests.adapters.served import earned, journalled

CHECK = 1


def seeded(env):
    """The checkers reset with no seed, and sample actions."""
    env.reset(seed=0)
    env.action_space.seed(0)
    return env


@pytest.mark.parametrize("name", ["cloudarena", "aegis", pytest.param("configdebug", marks=pytest.mark.slow)])
def test_gymnasiums_checker_passes(client, name):
    with GymEnv(name, task="easy" if name == "cloudarena" else None, client=client) as env:
        check_env(seeded(env), skip_render_check=True)


def test_an_episode_is_the_one_in_the_journal(client):
    with GymEnv("cloudarena", task="easy", split="validation", render_mode="ansi", client=client) as env:
        env.reset(seed=5)
        assert env.render().startswith("The bill is")
        steps = [env.step(np.int64(4)) for _ in range(6)]
        with pytest.raises(ResetNeeded):
            env.step(0)
    episode = client.episode(env.episode_id)
    assert (episode.seed, episode.split, episode.steps[1].action) == (5, "validation", {"action_type": "DELETE"})
    assert [step[1] for step in steps] == [step.reward for step in episode.steps[1:]]
    assert (steps[-1][2:4], steps[-1][4]["score"]) == ((True, False), episode.score)


def test_a_limit_truncates_and_does_not_terminate(client):
    with GymEnv("cloudarena", task="easy", client=client) as env:
        env.reset(seed=0)
        assert [env.step(CHECK) for _ in range(18)][-1][2:4] == (False, True)


@pytest.mark.parametrize("action", [-1, 5, 1.5, "NOOP"])
def test_an_action_outside_the_space_is_refused(client, action):
    with GymEnv("cloudarena", client=client) as env:
        env.reset(seed=0)
        with pytest.raises(InvalidAction):
            env.step(action)
        assert env.step(CHECK)[1] == 0


def test_a_failed_step_raises_and_a_reset_goes_on(client):
    env = GymVectorEnv("moody", 2, client=client)
    env.reset(seed=0)
    with pytest.raises(EnvhostError, match="environment_failed"):
        env.step([{"add": 1}, {"do": "raise"}])
    with pytest.raises(ResetNeeded):
        env.step([{}, {}])
    env.reset()
    assert env.step([{"add": 2}, '{"add": 3}'])[1].tolist() == [2, 3]
    env.close()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_plays_what_single_environments_would(client, mode):
    ours = GymVectorEnv("cloudarena", 3, autoreset_mode=mode, task="easy", client=client)
    singles = SyncVectorEnv([lambda: GymEnv("cloudarena", task="easy", client=client)] * 3, autoreset_mode=mode)
    assert data_equivalence(ours.reset(seed=7), singles.reset(seed=7))
    ours.action_space.seed(0)
    endings = 0
    for _ in range(16):
        actions = ours.action_space.sample()
        step = ours.step(actions)
        assert data_equivalence(step, singles.step(actions))
        endings += step[2].sum()
    assert endings >= 3
    last = ours.episode_ids
    ours.close()
    singles.close()
    assert "live" not in {client.episode(episode_id).status for episode_id in last}


@pytest.mark.slow
def test_adapters_that_are_never_closed_leave_no_session(tmp_path):
    with Service(tmp_path, [MOODY], session_idle_s=2) as service, Client(service.url) as client:
        single, vector = GymEnv("moody", client=client), GymVectorEnv("moody", 3, client=client)
        rollout = EnvironmentFactory("moody", url=service.url)()
        single.reset(), vector.reset(), rollout.reset(seed=1)
        episodes = [single.episode_id, *vector.episode_ids, rollout.result.episode_id]
        eventually(lambda: [client.episode(each).status for each in episodes] == ["abandoned"] * 5)
        assert not service.redis().exists(*map(layout.sessions_key, layout.SHARDS))
        rollout.act(add=1)
        assert (rollout.get_reward(), rollout.failure.code) == (None, "not_found")
        single.reset()


@pytest.mark.slow
def test_stable_baselines_checks_the_environment_and_trains_on_the_vector_through_a_kill(client, mortal):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_checker import check_env
    from stable_baselines3.common.vec_env import VecMonitor

    from envhost_agents.adapters.sb3 import Sb3VecEnv

    with GymEnv("cloudarena", task="easy", client=client) as env:
        check_env(seeded(env))
    with Client(mortal.url) as own:
        vector = VecMonitor(Sb3VecEnv("cloudarena", 4, task="easy", client=own))
        model = PPO("MlpPolicy", vector, n_steps=16, batch_size=32, n_epochs=1, seed=0).learn(64)
        mortal.kill_and_restart()
        model.learn(64, reset_num_timesteps=False)
        vector.close()
    returns = sorted(each["r"] for each in model.ep_info_buffer)
    episodes = journalled(mortal.url, vector.run, len(returns) + 4).values()
    assert len(returns) > 8
    assert returns == pytest.approx(sorted(earned(each) for each in episodes if each.status != "abandoned"), abs=1e-5)


@pytest.mark.parametrize("mistake", ["no action", {"add": 13}, {"do": "raise"}])
def test_a_mistake_can_end_its_own_episode_with_the_forfeit(client, mistake):
    vector = GymVectorEnv("moody", 2, forfeit_mistakes=True, client=client)
    with pytest.raises(ResetNeeded):
        vector.forfeits()
    vector.reset(seed=0)
    _, rewards, terminated, _, infos = vector.step([{"add": 2}, mistake])
    assert (rewards.tolist(), terminated.tolist(), infos["_forfeited"].tolist()) == ([2, -1000], *[[False, True]] * 2)
    assert vector.forfeits().tolist() == [-1000, 0]
    assert client.episode(vector.episode_ids[1]).reason.startswith("forfeited: its action ")
    assert vector.step([{"add": 3}, {}])[1].tolist() == [3, 0]
    vector.close()


def test_text_can_be_only_what_is_new(client):
    look_up = {"action_type": "REQUEST_INFO", "topic": "history"}
    with GymEnv("aegis", task="easy", only_new=True, render_mode="ansi", client=client) as env:
        first, second = env.reset(seed=0)[0], env.step(look_up)[0]
        assert ["Bank policy:" in text for text in (first, second, env.render())] == [True, False, True]


@pytest.mark.slow
def test_gymnasiums_statistics_are_the_journals_through_a_kill(mortal):
    with Client(mortal.url) as client:
        vector = GymVectorEnv("moody", 3, options={"goal": 7}, forfeit_mistakes=True, client=client)
        recorded = RecordEpisodeStatistics(vector)
        recorded.reset(seed=0)
        for step in range(7):
            if step == 1:
                mortal.kill_and_restart()
            recorded.step([{"add": 1}, {"add": 3}, {"do": "raise"} if step % 4 == 2 else {"add": 2}])
        recorded.close()
    episodes = journalled(mortal.url, vector.run, 5).values()
    assert sorted(recorded.return_queue) == sorted(map(earned, episodes)) == [-996, -996, 7, 9, 9]
