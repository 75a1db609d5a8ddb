"""The worker replays ended episodes, and notices when one session has changed another's outcomes."""

import asyncio
import os
import random
import subprocess
import sys

import psutil
import pytest

from envhost import Client
from envhost.discovery import installed, load_environment
from envhost_store.archive import AsyncArchive
from envhost_store.archive.archive import Archive
from envhost_store.archive.replays import queue_replays
from envhost_store.journal import Journal
from envhost_worker import replayer
from envhost_worker.replayer import MAX_RECYCLES_AN_HOUR
from envhost_worker.settings import Settings
from harness.calls import Native, ok
from harness.service import MOODY, eventually, free_port, kill
from harness.tools import ROOT
from tests.archive.playing import archived, ask_for_grade, job_when, listed, play, read
from tests.dashboard.scraping import whole_metrics
from tests.foreign.puppet import Puppet
from tests.foreign.servers import hosted
from tests.support.keys import with_admin
from tests.support.postgres import Postgres
from tests.worker.leaky import LEAKY, SET_THE_FLAG
from tests.worker.replaying import DIFFERED, FAILED_ONCE, GIVEN_UP, MATCHED, NOT_OURS, ReplayingService

pytestmark = pytest.mark.slow
REST = {"do": "rest"}


def with_keys(folder, envs, **settings):
    return with_admin(ReplayingService(folder, envs, access="keys", **settings))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    envs = [LEAKY, LEAKY.replace(":Leaky", ":Relapsing"), LEAKY.replace(":Leaky", ":Restless")]
    with with_keys(tmp_path_factory.mktemp("replays"), envs, job_lease_s=3) as running:
        yield running


def last_reward(session):
    return session.results[-1]["reward"]


def set_the_flag(service, env="leaky"):
    """Its episode stays live, so it is not replayed."""
    return play(service, SET_THE_FLAG, env=env, goal=100)


def runs_in(path, count):
    eventually(lambda: path.exists() and len(path.read_text().split()) >= count, 120, f"{count} runs of a step")
    return [int(each) for each in path.read_text().split()]


def one_key_changes_the_reward_of_another(service):
    with service.new_key() as culprit, service.new_key() as victim:
        before = play(victim, REST, {}, env="leaky")
        assert (last_reward(before), service.mismatch_of(before.episode_id)) == (0, None)
        assert 'envhost_replay_mismatches_last_day{env="leaky"} 0.0' in whole_metrics(service)
        under_way = play(victim, {}, env="leaky", goal=2)

        set_the_flag(culprit)
        spoilt = play(victim, REST, {}, env="leaky")
        assert last_reward(spoilt) == 1

        mismatch = service.mismatch_of(spoilt.episode_id)
        assert mismatch.pop("found_at") > read(victim, spoilt.episode_id)["updated_at"]
        differences = {"reward": {"stored": "1.0", "replayed": "0.0"}}
        assert mismatch == {"step": 2, "differences": differences, "repeatable": True, "recycled": True}
        assert last_reward(play(victim, REST, {}, env="leaky")) == 0
        assert ok(under_way.step())["reward"] == 0

        [marked] = listed(victim, mismatch=True)
        assert (marked["episode_id"], marked["mismatch"]["step"]) == (spoilt.episode_id, 2)
        assert len(listed(victim, mismatch=False)) == len(listed(victim)) - 1 == 3
        assert listed(culprit, mismatch=True) == []
        assert read(victim, spoilt.episode_id)["steps"][2]["reward"] == 1
        exported = service.command("export", env=service.variables | {"ENVHOST_API_KEY": victim.http.key}, check=True)
        assert (before.episode_id in exported.stdout, spoilt.episode_id in exported.stdout) == (True, False)
        assert f"episode {spoilt.episode_id} is left out" in exported.stderr
        assert (read(victim, spoilt.episode_id)["grades"], ok(service.http.get("/v1/jobs"))["jobs"]) == ([], [])

    problem = service.problem_of("leaky")
    assert problem["message"] == "1 episode of leaky had different outcomes when replayed in the last day."
    assert (problem["severity"], listed(service, **problem["filters"])) == ("critical", [marked])
    assert 'envhost_replay_mismatches_last_day{env="leaky"} 1.0' in whole_metrics(service)
    told = {"level": "error", "env": "leaky", "step": 2, "parts": ["reward"], "recycled": True}
    assert service.logged(spoilt.episode_id, DIFFERED).items() >= told.items()


def test_one_key_cannot_change_the_reward_of_another_unnoticed(service):
    one_key_changes_the_reward_of_another(service)


def test_the_same_holds_on_postgresql(tmp_path):
    with Postgres() as postgres, with_keys(tmp_path, [LEAKY], database_url=postgres.new_database()) as service:
        one_key_changes_the_reward_of_another(service)


def test_a_difference_late_in_a_long_episode_is_found(service):
    session = Native(service.http, "leaky", options={"goal": 100}, labels={"kind": "long"})
    session.steps(*[{}] * 98)
    set_the_flag(service)
    session.steps({"do": "use the flag"}, {})
    mismatch = service.mismatch_of(session.first["episode_id"])
    assert (mismatch["step"], mismatch["recycled"]) == (99, True)
    assert "there is no flag" in mismatch["differences"]["outcome"]["replayed"]


def test_each_replay_has_a_process_of_its_own_which_then_ends(service, tmp_path):
    noted = {"extra": {"runs": str(tmp_path / "runs")}}
    first = service.play(noted, noted)
    assert service.mismatch_of(first.episode_id) is None
    second = service.play(noted, noted)
    assert service.mismatch_of(second.episode_id) is None
    assert job_when(service, ask_for_grade(service, second.episode_id, "replay"))["value"] == 1
    runs = runs_in(tmp_path / "runs", 10)
    steps, replays = {*runs[:2], *runs[4:6]}, [runs[2], runs[6], runs[8]]
    assert replays == [runs[3], runs[7], runs[9]]
    assert len(set(replays) - steps) == 3
    eventually(lambda: not any(map(psutil.pid_exists, replays)), 30, "the end of the replays' processes")


def test_honest_forks_and_abandoned_episodes_are_not_marked(service):
    parent = service.play({}, {"add": 2}, {})
    fork, unplayed = parent.forks(step=1, count=2)
    ended = ok(fork.step({"add": 3}))
    abandoned = service.play({}, goal=100)
    empty = Native(service.http, "leaky", options={"padding": "x" * 2000})
    ids = [parent.episode_id, ended["episode_id"], ok(unplayed.latest())["episode_id"], abandoned.episode_id]
    for session in (unplayed, abandoned, empty):
        session.close()
    assert [service.mismatch_of(each) for each in (*ids, empty.first["episode_id"])] == [None] * 5


def test_an_environment_that_is_not_deterministic_is_named_and_keeps_its_processes(service, tmp_path):
    noted = {"extra": {"runs": str(tmp_path / "runs")}}
    live = service.play(noted, env="restless", goal=100)
    for _ in range(2):
        mismatch = service.mismatch_of(service.play({"do": "read the clock"}, env="restless").episode_id)
        assert (list(mismatch["differences"]), mismatch["repeatable"], mismatch["recycled"]) == (
            ["metadata"],
            False,
            False,
        )
    ok(live.step(noted))
    assert len(set(runs_in(tmp_path / "runs", 2))) == 1
    problem = service.problem_of("restless")
    assert (problem["severity"], "not deterministic" in problem["remedy"]) == ("warning", True)


def test_one_cause_recycles_once_and_causes_that_keep_coming_stop_recycling(service):
    set_the_flag(service, "relapsing")
    with service.without_worker():
        spoilt = [service.play(env="relapsing") for _ in range(3)]
    assert sorted(service.mismatch_of(each.episode_id)["recycled"] for each in spoilt) == [False, False, True]
    recycled = []
    for _ in range(MAX_RECYCLES_AN_HOUR):
        set_the_flag(service, "relapsing")
        recycled.append(service.mismatch_of(service.play(env="relapsing").episode_id)["recycled"])
    assert recycled == [*[True] * (MAX_RECYCLES_AN_HOUR - 1), False]


def test_a_foreign_episode_is_never_replayed(service):
    puppet = Puppet()
    try:
        with hosted(service.http, url=puppet.url, deterministic=True) as name:
            puppet.frames.clear()
            session = Native(service.http, name)
            ok(session.step())
            session.close()
            service.logged(session.first["episode_id"], NOT_OURS)
            assert (puppet.kinds().count("reset"), puppet.kinds().count("step")) == (1, 1)
            assert read(service, session.first["episode_id"])["mismatch"] is None
    finally:
        puppet.stop()


def test_a_replay_whose_process_keeps_dying_is_given_up_and_is_no_mismatch(service, tmp_path):
    with service.without_worker():
        session = service.play({"extra": {"die": str(tmp_path / "die")}})
        (tmp_path / "die").touch()
    assert "process ended" in service.logged(session.episode_id, GIVEN_UP)["reason"]
    assert read(service, session.episode_id)["mismatch"] is None


def test_a_stuck_replay_holds_up_nothing_and_outlives_its_worker(service, tmp_path):
    set_the_flag(service)
    with service.without_worker():
        spoilt = service.play({"extra": {"runs": str(tmp_path / "runs"), "hold": str(tmp_path / "hold")}})
        (tmp_path / "hold").touch()
    runs_in(tmp_path / "runs", 2)
    other = service.play(REST)
    archived(service, other.episode_id)
    assert job_when(service, ask_for_grade(service, other.episode_id, "replay"))["value"] == 1
    service.kill("worker")
    (tmp_path / "hold").unlink()
    assert service.mismatch_of(spoilt.episode_id)["recycled"]
    assert last_reward(service.play()) == 0


@pytest.fixture
def start_replica():
    """Starts replicas at `start_replica.address`, one at a time. Each ends the one before."""
    running = []

    def stop():
        for process in running:
            top = psutil.Process(process.pid)
            kill([top, *top.children(recursive=True)])
            process.wait()
        running.clear()

    def start(target, **variables):
        stop()
        command = [sys.executable, "-m", "envhost.server", target, "--listen", start.address]
        running.append(subprocess.Popen(command, cwd=ROOT, env=os.environ | variables))

    start.address, start.stop = f"127.0.0.1:{free_port()}", stop
    yield start
    stop()


def test_an_outage_only_delays_a_replay_and_another_version_never_makes_one(tmp_path, start_replica):
    start_replica(LEAKY)
    with ReplayingService(tmp_path, [], replicas=f"leaky={start_replica.address}", outage_patience_s=60) as service:
        with service.without_worker():
            delayed = service.play()
            start_replica.stop()
        assert "no replica of leaky" in service.logged(delayed.episode_id, FAILED_ONCE)["reason"]
        start_replica(LEAKY)
        assert service.mismatch_of(delayed.episode_id) is None

        with service.without_worker():
            outdated = service.play()
            start_replica(f"{LEAKY}Two")
        assert "version_gone" in service.logged(outdated.episode_id, NOT_OURS, MATCHED, DIFFERED)["reason"]
        assert listed(service, mismatch=True) == []


def test_a_released_replica_is_checked_but_must_be_restarted_by_hand(tmp_path, start_replica):
    start_replica(LEAKY, PYTHONPATH=str(ROOT / "tests" / "stored" / "envhost-112859c.zip"))
    with ReplayingService(tmp_path, [], replicas=f"leaky={start_replica.address}", outage_patience_s=60) as service:
        culprit = service.play(SET_THE_FLAG, {}, goal=2)
        assert service.mismatch_of(culprit.episode_id) is None
        spoilt = service.play()
        mismatch = service.mismatch_of(spoilt.episode_id)
        assert (last_reward(spoilt), mismatch["repeatable"], mismatch["recycled"]) == (1, True, False)
        assert "restart its replicas" in service.problem_of("leaky")["remedy"]
        start_replica(LEAKY, PYTHONPATH=str(ROOT / "tests" / "stored" / "envhost-112859c.zip"))
        assert last_reward(service.play()) == 0


def test_with_a_share_of_0_nothing_is_replayed(tmp_path):
    with ReplayingService(tmp_path, [MOODY], replay_share=0) as service:
        archived(service, *(service.play(env="moody").episode_id for _ in range(20)))
        assert "envhost_replay_backlog_episodes 0.0" in whole_metrics(service)
        assert MATCHED not in service.log


async def test_a_replay_that_takes_too_long_is_stopped_and_is_no_mismatch(tmp_path, monkeypatch):
    monkeypatch.setattr(replayer, "_LONGEST_REPLAY_S", 5)
    with ReplayingService(tmp_path, [LEAKY], replay_share=0) as service:
        session = service.play({"extra": {"runs": str(tmp_path / "runs"), "hold": str(tmp_path / "hold")}})
        archived(service, session.episode_id)
        (tmp_path / "hold").touch()
        replicas = service.processes("gateway")[0].environ()["ENVHOST_REPLICAS"]
        settings = Settings(data_dir=service.data_dir, replicas=replicas, replay_share=1, step_deadline_s=600)
        journal, archive = Journal(settings.journal, 60), AsyncArchive(settings.database)
        with Archive(settings.database).database.writing() as connection:
            queue_replays(connection, [session.episode_id])
        worker = replayer.Replayer(settings, journal, archive)
        connected = asyncio.create_task(worker.stay_connected())
        while (await archive.run(lambda sql: sql.replays.count(60))).waiting:
            await worker.replay_next()
        await asyncio.to_thread(eventually, lambda: not psutil.pid_exists(runs_in(tmp_path / "runs", 2)[1]))
        assert (len(runs_in(tmp_path / "runs", 2)), read(service, session.episode_id)["mismatch"]) == (2, None)
        connected.cancel()
        archive.close()
        await journal.connection.close()


def test_honest_episodes_of_the_installed_environments_are_not_marked(tmp_path):
    def finish(session, env, policy):
        while not session.result.done:
            session.step(policy(env.observation_type.model_validate(session.result.observation)))
        return session.result.episode_id

    with ReplayingService(tmp_path, installed(), processes=2) as service, Client(service.url) as client:
        ids = []
        for env in map(load_environment, installed()):
            for seed, task in enumerate(env.tasks):
                for policy in (env.oracle(), env.cheats(random.Random(seed))["random"]):
                    ids.append(finish(client.create(env.name, task=task.id, seed=seed), env, policy))
        assert len(ids) > 20
        assert [service.mismatch_of(each) for each in ids] == [None] * len(ids)
