"""A replica's scheduling, through the backend and with no gateway. Runs, processes and errors are counted."""

import asyncio
import contextlib
import functools
import itertools
import signal
import subprocess
import sys
import tempfile

import psutil
import pytest

from envhost import wire
from envhost.discovery import LoadError, load_environment
from envhost_backends.replicas.discovery import Replicas
from harness.service import eventually, is_gone
from harness.tools import ROOT
from tests.support.backends import header_of, step
from tests.support.watched import WATCHED, Threaded, Watch

THREADED = WATCHED.replace(":Watched", ":Threaded")


@contextlib.contextmanager
def replica(*flags, target=WATCHED):
    """A replica's process, with its `address`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "envhost.server", target, "--listen", f"unix:{folder}/s", *flags]
        with subprocess.Popen(command, cwd=ROOT) as process:
            process.address = f"unix:{folder}/s"
            try:
                yield process
            finally:
                process.kill()


@contextlib.asynccontextmanager
async def backend_of(*processes):
    async with Replicas([f"watched={each.address}" for each in processes], 120, outage_s=60).running() as replicas:
        backend = await replicas.find("watched")
        while backend.replicas < len(processes):
            await asyncio.sleep(0.02)
        yield backend


@pytest.fixture(scope="module")
def shared():
    with replica("--processes", "2") as process:
        yield process


@pytest.fixture
async def backend(shared):
    async with backend_of(shared) as connected:
        yield connected


@pytest.fixture
def watch(tmp_path):
    watch = Watch(tmp_path)
    yield watch
    watch.open()


def steps(backend, watch, count, tag="step", owner="ann", **action):
    return asyncio.gather(*(step(backend, header_of(watch, owner), tag=f"{tag} {n}", **action) for n in range(count)))


async def warm_up(backend, tmp_path):
    """After quick steps, the next ones are sent to a process in a batch."""
    for _ in range(3):
        await steps(backend, Watch(tmp_path), 32)


def in_thread(function, *arguments):
    return asyncio.to_thread(function, *arguments)


async def test_waiting_steps_run_side_by_side_once_each_and_hold_up_no_other(backend, watch):
    waiting = steps(backend, watch, 128, do="wait signal")
    await in_thread(watch.until_started, 128)
    assert await step(backend, header_of(watch), tag="instant") == "stepped"
    watch.open()
    assert await waiting == ["stepped"] * 128
    assert set(watch.runs().values()) == {1}
    assert len({each["pid"] for each in watch.events("start") if each["tag"] != "instant"}) == 128
    assert all(each["main_thread"] for each in watch.events("start"))


@pytest.mark.parametrize("do", ["compute", "delegate"])
async def test_computing_steps_take_one_core_each_and_their_deadline_begins_with_them(backend, watch, do):
    """Together they take 1.6 s of each core, which is more than their deadline."""
    assert await steps(backend, watch, 32, do=do, seconds=0.1, deadline_s=1.5) == ["stepped"] * 32
    assert set(watch.runs().values()) == {1}
    assert 2 <= watch.most_at_once() <= (2 if do == "compute" else 8)  # Starting a child takes moments of waiting.


async def test_one_pause_among_many_resets_starts_few_processes(watch):
    with replica("--processes", "2") as process:
        async with backend_of(process) as backend:
            headers = [header_of(watch, reset_s=1.3 * (number == 100)) for number in range(400)]
            await asyncio.gather(*(backend.ask(wire.ResetRequest(each.spec), "ann", each) for each in headers))
    assert len(watch.events("scenario")) == 400
    assert len(watch.processes()) <= 8


@pytest.mark.parametrize("do", ["spin", "spin_in_c", "wait"])
async def test_a_step_that_never_ends_costs_only_itself(backend, watch, tmp_path, do):
    await warm_up(backend, tmp_path)
    before = steps(backend, watch, 10, "before")
    stuck = step(backend, header_of(watch), deadline_s=0.5, tag="stuck", do=do)
    assert await steps(backend, watch, 30, "behind") + await before == ["stepped"] * 40
    assert await stuck == "environment_timeout"
    assert set(watch.runs().values()) == {1}
    [pid] = (each["pid"] for each in watch.events("start") if each["tag"] == "stuck")
    await in_thread(eventually, lambda: not psutil.pid_exists(pid))


async def test_steps_go_on_while_every_core_spins(backend, watch):
    spinning = [step(backend, header_of(watch), tag=do, do=do) for do in ("spin", "spin_in_c")]
    await in_thread(watch.until_started, 2)
    assert await steps(backend, watch, 20, "another's", owner="bob") == ["stepped"] * 20
    assert await steps(backend, watch, 20, "the same owner's") == ["stepped"] * 20
    assert not any(each.done() for each in spinning)
    for count in (2, 4):
        await in_thread(eventually, lambda count=count: watch.runs()["spin"] + watch.runs()["spin_in_c"] == count)
        for each in watch.events("start"):
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(each["pid"]).kill() if each["tag"].startswith("spin") else None
    assert await asyncio.gather(*spinning) == ["environment_failed"] * 2


@pytest.mark.parametrize("do", ["compute", "delegate"])
@pytest.mark.slow
async def test_steps_that_wait_and_then_all_compute_take_turns_and_meet_their_deadline(backend, watch, do):
    """Together they take over 6 s of each core, which is more than their deadline."""
    herd = steps(backend, watch, 32, do=f"wait {do}", seconds=0.4, deadline_s=6)
    await in_thread(watch.until_started, 32)
    watch.open()
    assert await steps(backend, watch, 5, "another's", owner="bob") == ["stepped"] * 5
    assert await herd == ["stepped"] * 32
    assert set(watch.runs().values()) == {1}


async def test_steps_that_wait_and_then_spin_are_paused_and_shut_out_no_other_owner(watch):
    with replica("--processes", "1") as process:
        async with backend_of(process) as backend:
            herd = steps(backend, watch, 8, do="wait spin")
            await in_thread(watch.until_started, 8)
            spinners = list(map(psutil.Process, watch.processes()))
            watch.open()
            await in_thread(eventually, lambda: sum(each.status() == "stopped" for each in spinners) == 6)
            assert await steps(backend, watch, 20, "another's", owner="bob") == ["stepped"] * 20
            herd.cancel()


@pytest.mark.slow
async def test_long_steps_leave_a_core_to_another_owner_only_while_it_is_stepping(watch, tmp_path):
    def stopped():
        return sum(psutil.Process(pid).status() == "stopped" for pid in watch.processes())

    with replica("--processes", "2") as process:
        async with backend_of(process) as backend, asyncio.timeout(90):
            spinning, bobs = steps(backend, watch, 6, do="spin"), Watch(tmp_path)
            await in_thread(watch.until_started, 3)
            while stopped() < 2:
                assert await steps(backend, bobs, 1, owner="bob") == ["stepped"]
            await in_thread(eventually, lambda: stopped() == 0)
            assert len(watch.runs()) == 3
            spinning.cancel()


async def test_an_environment_learns_how_its_own_child_ended_and_orphans_do_not_pile_up(watch):
    with replica("--max-processes", "1") as process:
        async with backend_of(process) as backend:
            await steps(backend, watch, 1, do="leave")
            await in_thread(eventually, lambda: is_gone(psutil.Process(watch.events("helper")[0]["child"])))
            await steps(backend, watch, 1, do="leave")
            for _ in range(64):
                await steps(backend, watch, 1, do="orphan")
            assert len(psutil.Process(*watch.processes()).children()) < 200
    assert watch.events("helper")[1]["status"] == 7


async def test_many_waiting_processes_keep_few_scenarios_beyond_the_budget(watch):
    with replica("--scenario-cache-mb", "16") as process:
        async with backend_of(process) as backend:
            for _ in range(16):
                headers = [header_of(watch, ballast=2 << 20) for _ in range(8)]
                await asyncio.gather(*(step(backend, each, do="sleep", seconds=0.05) for each in headers))
            at_fork = psutil.Process(process.pid).memory_info().rss
            grown = [psutil.Process(pid).memory_info().rss - at_fork for pid in watch.processes()]
    assert sum(grown) < (16 + 8 * len(grown)) << 20


async def test_a_step_that_ends_its_process_runs_twice_and_those_of_its_batch_once(backend, watch, tmp_path):
    await warm_up(backend, tmp_path)
    others = steps(backend, watch, 10, "before")
    fatal = step(backend, header_of(watch), tag="fatal", do="exit")
    assert await steps(backend, watch, 10, "behind") + await others == ["stepped"] * 20
    assert await fatal == "environment_failed"
    assert {tag: count for tag, count in watch.runs().items() if count != 1} == {"fatal": 2}


async def test_large_outcomes_end_a_batch_and_lose_none_of_it(backend, watch, tmp_path):
    await warm_up(backend, tmp_path)
    assert await steps(backend, watch, 12, size=700_000) == ["stepped"] * 12
    assert set(watch.runs().values()) == {1}


async def test_a_repeat_joins_the_running_step_or_gets_its_answer_on_any_connection(shared, backend, watch):
    repeat = functools.partial(step, header=header_of(watch), tag="once", do="wait")
    async with backend_of(shared) as gone:
        abandoned = repeat(gone)
        await in_thread(watch.until_started, 1)
        abandoned.cancel()
    joined = [repeat(backend), repeat(backend)]
    await steps(backend, watch, 1, "later")
    watch.open()
    assert [*await asyncio.gather(*joined), await repeat(backend)] == ["stepped"] * 3
    assert watch.runs()["once"] == 1


async def test_a_step_that_failed_is_run_again_when_it_is_sent_again(backend, watch):
    header = header_of(watch)
    assert [await step(backend, header, tag="bad", do="raise") for _ in range(2)] == ["environment_failed"] * 2
    assert watch.runs() == {"bad": 2}


def children_of(watch):
    return [psutil.Process(each["child"]) for each in watch.events("child")]


async def started_children(watch):
    await in_thread(eventually, lambda: len(watch.events("child")) >= 3)
    return children_of(watch)[:3]


@pytest.mark.parametrize("end", ["deadline", "exit", "cancelled"])
async def test_children_die_with_their_step_and_a_neighbours_live(backend, watch, tmp_path, end):
    neighbour = Watch(tmp_path)
    calm = step(backend, header_of(neighbour), do="spawn wait")
    others = await started_children(neighbour)
    action = {"deadline": {"deadline_s": 2, "do": "spawn wait"}, "exit": {"do": "spawn exit"}}
    doomed = step(backend, header_of(watch), **action.get(end, {"do": "spawn wait", "isolated": True}))
    if end == "cancelled":
        await started_children(watch)
        doomed.cancel()
    await asyncio.wait([doomed])
    pids = [each["child"] for each in watch.events("child")]
    await in_thread(eventually, lambda: not any(map(psutil.pid_exists, pids)))
    assert len(pids) >= 3
    assert not any(map(is_gone, others))
    neighbour.open()
    assert await calm == "stepped"


@pytest.mark.parametrize("victim", ["guard", "dispatcher"])
async def test_children_die_with_a_killed_replica(watch, victim):
    with replica() as process:
        async with backend_of(process) as backend:
            running = step(backend, header_of(watch), do="spawn wait")
            await started_children(watch)
            guard = psutil.Process(process.pid)
            family = [guard, *guard.children(recursive=True)]
            (guard if victim == "guard" else guard.children()[0]).kill()
            await in_thread(eventually, lambda: all(map(is_gone, family)))
            running.cancel()
    assert len(family) == 6


async def test_a_full_queue_refuses_at_once_and_keeps_room_for_another_owner(watch):
    with replica("--processes", "1", "--max-processes", "18", "--max-queued", "9") as process:
        async with backend_of(process) as backend:
            running = []
            for count in (8, 16):
                running.append(steps(backend, watch, 8, f"running {count}", do="wait"))
                await in_thread(watch.until_started, count)
            queued = [step(backend, header_of(watch), tag=f"queued {n}", do="wait") for n in range(8)]
            assert await steps(backend, watch, 3, "refused") == ["unavailable"] * 3
            for number in range(20):
                assert await step(backend, header_of(watch, "bob"), tag=f"bob {number}") == "stepped"
            assert len(watch.runs()) == 16 + 20
            watch.open()
            assert await asyncio.gather(*queued) == ["stepped"] * 8
            assert await asyncio.gather(*running) == [["stepped"] * 8] * 2
    assert set(watch.runs().values()) == {1}


async def test_owners_take_turns(watch):
    with replica("--processes", "1", "--max-processes", "1") as process:
        async with backend_of(process) as backend:
            action = {"do": "sleep", "seconds": 0.01}
            await asyncio.gather(*(steps(backend, watch, 10, owner, owner, **action) for owner in ("ann", "bob")))
    assert [each["tag"][:3] for each in watch.events("start")] == ["ann", "bob"] * 10


async def test_an_isolated_call_shares_no_process_with_steps(watch):
    with replica("--max-processes", "1") as process:
        async with backend_of(process) as backend:
            for isolated in (False, True, False):
                assert await step(backend, header_of(watch), isolated=isolated) == "stepped"
    assert len(watch.processes()) == 3


async def test_a_stopping_replica_finishes_its_steps_and_hands_the_queued_ones_to_another(watch):
    with replica("--max-processes", "2") as leaving, replica() as staying:
        async with backend_of(leaving, staying) as backend:
            waiting = steps(backend, watch, 40, do="wait")
            mine = psutil.Process(leaving.pid)
            await in_thread(eventually, lambda: len({p.pid for p in mine.children(True)} & watch.processes()) == 2)
            leaving.send_signal(signal.SIGTERM)
            await in_thread(watch.until_started, 40)
            watch.open()
            assert await waiting == ["stepped"] * 40
            assert await in_thread(leaving.wait) == 0
    assert set(watch.runs().values()) == {1}


async def test_large_scenarios_of_many_live_episodes_are_seldom_rebuilt(backend, watch):
    headers = [header_of(watch, ballast=2 << 20, reset_s=0.001) for _ in range(200)]
    for header in headers:
        await backend.ask(wire.ResetRequest(header.spec), "ann", header)
    for number, header in itertools.product((1, 2, 3), headers):
        assert await step(backend, header, number=number) == "stepped"
    assert len(watch.events("scenario")) == 200


@pytest.fixture(scope="module")
def threaded():
    with replica("--processes", "2", target=THREADED) as process:
        yield process


async def test_an_environment_with_threads_waits_in_fewer_processes(threaded, watch):
    async with backend_of(threaded) as backend:
        waiting = steps(backend, watch, 32, do="wait")
        await in_thread(watch.until_started, 32)
        watch.open()
        assert await waiting == ["stepped"] * 32
    assert set(watch.runs().values()) == {1}
    assert 4 <= len(watch.processes()) <= 8


@pytest.mark.parametrize(("do", "code"), [("exit", "environment_failed"), ("spin_in_c", "environment_timeout")])
@pytest.mark.slow
async def test_a_thread_is_not_blamed_for_its_neighbour(watch, do, code):
    with replica("--processes", "1", target=THREADED) as process:
        async with backend_of(process) as backend:
            # In the second case, the innocent step's deadline is the one that passes.
            innocent = step(backend, header_of(watch), 4 if do == "spin_in_c" else None, tag="innocent", do="wait")
            await in_thread(watch.until_started, 1)
            guilty = step(backend, header_of(watch), deadline_s=4, tag="guilty", do=do)
            await in_thread(eventually, lambda: watch.runs()["innocent"] == 2)
            watch.open()
            assert await asyncio.gather(innocent, guilty) == ["stepped", code]


async def test_threads_that_pass_their_deadline_fail_once_and_their_neighbour_finishes(watch, tmp_path):
    neighbour = Watch(tmp_path)
    with replica("--max-processes", "1", target=THREADED) as process:
        async with backend_of(process) as backend:
            calm = step(backend, header_of(neighbour), do="block")
            await in_thread(neighbour.until_started, 1)
            assert await steps(backend, watch, 4, do="sleep", seconds=600, deadline_s=1) == ["environment_timeout"] * 4
            await in_thread((neighbour.folder / "pipe").write_text, "")
            assert await calm == "stepped"
            await in_thread(eventually, lambda: not psutil.pid_exists(*watch.processes()))
    assert {*watch.runs().values(), *neighbour.runs().values()} == {1}


@pytest.mark.parametrize("value", [0, "8", True, 2000])
def test_a_bad_count_of_threads_is_refused_by_name(monkeypatch, value):
    monkeypatch.setattr(Threaded, "steps_per_process", value)
    with pytest.raises(LoadError, match="steps_per_process must be a whole number"):
        load_environment(THREADED)


def test_a_version_that_is_not_text_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(Threaded, "version", 2)
    with pytest.raises(LoadError, match='version must be text; write version = "2"'):
        load_environment(THREADED)


@pytest.mark.parametrize("value", ["0", "-1", "two"])
def test_a_bad_setting_is_refused_by_name(value):
    command = [sys.executable, "-m", "envhost.server", WATCHED, f"--processes={value}"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (ended.returncode, f"--processes: '{value}' is not a whole number" in ended.stderr) == (2, True)
