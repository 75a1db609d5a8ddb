"""Measures the Redis memory of a conversation that grows by 1 KB at each turn, and of its forks.

Run `python -m benchmarks.storage`.
"""

import time
from typing import Any

from benchmarks import servers
from benchmarks.tables import row, table
from harness.calls import Native, ok
from harness.conversation import CONVERSATION, speech

_LENGTHS = (20, 200, 1000)
_FORKED_AT, _FORKS = 200, 8


def held(redis: Any) -> int:
    """Return the bytes in all of the journal's keys. Redis's own total would include its clients' buffers."""
    return sum(redis.memory_usage(key, samples=0) or 0 for key in redis.scan_iter("eh:{*"))


def measure(show_all: bool) -> list[str]:
    with servers.envhost(CONVERSATION) as server:
        assert server.service
        http, redis, figures = server.service.http, server.service.redis(), []
        session = Native(http, "conversation", options={"show_all": show_all})
        for number in range(1, _LENGTHS[-1] + 1):
            ok(session.step({"say": speech(number)}))
            if number in _LENGTHS:
                figures.append(held(redis))
        session.forks(step=_FORKED_AT, count=_FORKS)
        figures.append(held(redis) - figures[-1])
        began = time.perf_counter()
        steps = ok(http.get(f"/v1/episodes/{session.first['episode_id']}", params={"last": _FORKED_AT}))["steps"]
        assert len(steps) == _FORKED_AT + 1
        return [*(f"{each / 2**20:.2f}" for each in figures), f"{time.perf_counter() - began:.2f}"]


def main() -> None:
    print(servers.machine())
    lengths = (f"MiB at {length:,} steps" for length in _LENGTHS)
    table("An observation has", *lengths, f"MiB for {_FORKS} forks at step {_FORKED_AT}", "Seconds to read that far")
    row("The last reply", *measure(show_all=False))
    row("The whole conversation", *measure(show_all=True))


if __name__ == "__main__":
    main()
