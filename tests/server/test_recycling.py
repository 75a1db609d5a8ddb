"""A replica's reserved processes, and the recycling of all its processes."""

import asyncio

import psutil
import pytest
from msgspec import Raw

from envhost import wire
from harness.service import eventually
from tests.server.test_replica import THREADED, backend_of, replica, steps
from tests.support.backends import header_of, step
from tests.support.watched import WATCHED, Watch


def reserved_step(backend, header, reservation, **action):
    key = Raw(wire.scenario_key(wire.encode(header.spec)))
    request = wire.StepRequest(key, wire.EMPTY, Raw(wire.encode(action)), 1)
    return asyncio.create_task(backend.ask(request, "replays", header, isolated=True, reservation=reservation))


def until_gone(pids):
    return asyncio.to_thread(eventually, lambda: not any(map(psutil.pid_exists, pids)), 30)


@pytest.mark.parametrize("target", [WATCHED, THREADED])
async def test_every_replica_replaces_its_processes_and_no_step_is_lost_or_run_twice(target, tmp_path):
    before, after = Watch(tmp_path), Watch(tmp_path)
    flags = ("--processes", "1", "--max-processes", "3")
    with replica(*flags, target=target) as one, replica(*flags, target=target) as other:
        async with backend_of(one, other) as backend:
            await steps(backend, before, 32, tag="done")
            await asyncio.gather(*(step(backend, header_of(before), isolated=True, tag=f"{n}") for n in range(8)))
            under_way = steps(backend, before, 100, do="wait")
            await asyncio.to_thread(before.until_started, 44)
            old = before.processes()
            assert await backend.recycle()
            later = steps(backend, after, 32)
            before.open()
            assert [*await under_way, *await later] == ["stepped"] * 132
            await until_gone(old)
    assert (len(before.runs()), set(before.runs().values()), set(after.runs().values())) == (140, {1}, {1})
    assert not old & after.processes()


async def test_recycling_again_and_again_under_batches_of_quick_steps_loses_none(tmp_path):
    watch = Watch(tmp_path)
    with replica("--processes", "2") as process:
        async with backend_of(process) as backend:

            async def play(number):
                header = header_of(watch)
                return [await step(backend, header, number=n, tag=f"{number} {n}") for n in range(1, 21)]

            playing = asyncio.gather(*map(play, range(32)))
            while not playing.done():
                assert await backend.recycle()
                await asyncio.sleep(0.01)
            assert await playing == [["stepped"] * 20] * 32
    assert (len(watch.runs()), set(watch.runs().values())) == (640, {1})
    assert len(watch.processes()) > 2


async def test_a_reserved_process_runs_nothing_else_and_ends_when_it_is_released(tmp_path):
    watch = Watch(tmp_path)
    with replica() as process:
        async with backend_of(process) as backend:
            header = header_of(watch)
            for _ in range(2):
                await step(backend, header_of(watch), tag="step")
                await step(backend, header, tag="grader", isolated=True)
                for name in "ab":
                    await reserved_step(backend, header, name, tag=name)
            ran_in = {(each["tag"], each["pid"]) for each in watch.events("start")}
            assert len(ran_in) == len(watch.processes()) == 4
            backend.release("a")
            await until_gone([dict(ran_in)["a"]])
            assert sum(map(psutil.pid_exists, watch.processes())) == 3


async def test_a_reserved_process_gives_way_when_a_step_needs_its_place(tmp_path):
    watch = Watch(tmp_path)
    with replica("--max-processes", "1") as process:
        async with backend_of(process) as backend:
            for _ in range(2):
                await reserved_step(backend, header_of(watch), "a")
                assert await asyncio.wait_for(step(backend, header_of(watch)), 30) == "stepped"
    assert len(watch.processes()) == 4


async def test_a_replay_that_computes_takes_no_core_from_a_key(tmp_path):
    watch = Watch(tmp_path)
    with replica("--processes", "2") as process:
        async with backend_of(process) as backend:
            spinning = reserved_step(backend, header_of(watch), "a", do="spin")
            await asyncio.to_thread(watch.until_started, 1)
            assert await steps(backend, watch, 2, do="compute", seconds=0.3) == ["stepped"] * 2
            spinning.cancel()
    assert watch.most_at_once() == 3
