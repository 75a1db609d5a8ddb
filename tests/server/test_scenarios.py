import mmap
import os

from envhost.server.scenarios import CachedScenario, MemoryLedger, ScenarioCache

MIB = 1 << 20


def rebuilds(cache, names):
    """How many of these scenarios have to be built when each is used once."""
    count = 0
    for key in (b"%d" % name for name in names):
        if cache.get(key) is None:
            cache.put(key, CachedScenario(None, 0))
            count += 1
    return count


def test_the_cache_shrinks_when_memory_grows_and_recovers_after_a_spike():
    used = [0]
    cache = ScenarioCache(40 * MIB, lambda: used[0])
    assert [rebuilds(cache, range(100)) for _ in range(2)] == [100, 0]
    for used[0] in (80 * MIB, 90 * MIB):
        rebuilds(cache, [used[0]])
    assert sum(cache.get(b"%d" % name) is not None for name in range(100)) < 80
    used[0] = 0
    assert [rebuilds(cache, range(200, 500)) for _ in range(2)] == [300, 0]


def test_a_few_episodes_too_many_cost_a_few_rebuilds():
    """The budget holds 128 of these scenarios. Dropping the least recently used would rebuild all at every step."""
    shares = {}
    for episodes in (100, 140, 200):
        cache = ScenarioCache(256 * MIB, lambda: 2 * MIB * len(cache._live))  # noqa: B023
        rebuilds(cache, range(episodes))
        shares[episodes] = sum(rebuilds(cache, range(episodes)) for _ in range(10)) / (10 * episodes)
    assert shares[100] == 0
    assert shares[140] < 0.2
    assert shares[200] < 0.7


def test_ended_episodes_make_room_and_a_fork_soon_after_finds_its_scenario():
    cache = ScenarioCache(MIB, lambda: 0)
    for name in range(1000):
        rebuilds(cache, [name])
        cache.retire(b"%d" % name)
    assert (rebuilds(cache, [999]), rebuilds(cache, [0])) == (0, 1)


def test_the_ledger_adds_up_the_growth_of_all_processes():
    ledger = MemoryLedger(2)
    if not (child := os.fork()):
        measure = ledger.meter(1)
        block = mmap.mmap(-1, 80 * MIB, mmap.MAP_PRIVATE)
        block[:: mmap.PAGESIZE] = b"x" * (len(block) // mmap.PAGESIZE)
        measure()
        os._exit(0)
    os.waitpid(child, 0)
    assert ledger.meter(0)() > 70 * MIB
    ledger.clear(1)
    assert ledger.meter(0)() < 10 * MIB
