"""All gateways' beats, added up. They are read only while somebody looks, and each only once."""

import contextlib
import time
from collections import defaultdict
from typing import Any

import msgspec

from envhost_gateway.monitoring.meters import LATENCY_BOUNDS_S
from envhost_gateway.monitoring.pulse import BEAT_S, KEEP_S, STREAM, Beat, Tally, read_beat

_READ_AT_ONCE = 200
_SILENT_AFTER_S = 3 * BEAT_S


class Trends:
    def __init__(self) -> None:
        self._cursor = "-"
        self._tallies: dict[int, dict[str, Tally]] = {}
        self._latest: dict[str, Beat] = {}

    async def catch_up(self, redis: Any) -> None:
        while entries := await redis.xrange(STREAM, self._cursor, count=_READ_AT_ONCE):
            for _, fields in entries:
                with contextlib.suppress(msgspec.DecodeError, KeyError):  # Another release may have written it.
                    self.add(read_beat(fields[b"beat"]))
            self._cursor = f"({entries[-1][0].decode()}"
            if len(entries) < _READ_AT_ONCE:
                break
        now = time.time()
        self._tallies = {at: tallies for at, tallies in self._tallies.items() if at > now - KEEP_S - 60}
        self._latest = {name: beat for name, beat in self._latest.items() if beat.at > now - _SILENT_AFTER_S}

    def add(self, beat: Beat) -> None:
        self._latest[beat.gateway] = beat
        tallies = self._tallies.setdefault(beat.at, {})
        for env, tally in beat.tallies.items():
            tallies.setdefault(env, Tally()).add(tally)

    def gateways(self) -> list[Beat]:
        """The last beat of each gateway that is alive."""
        return list(self._latest.values())

    def between(self, start: int, end: int) -> tuple[dict[str, Tally], int]:
        """The tallies by environment, and the seconds for which any gateway reported. Both ends are beats."""
        beats = [self._tallies[at] for at in range(start + BEAT_S, end + 1, BEAT_S) if at in self._tallies]
        sums: defaultdict[str, Tally] = defaultdict(Tally)
        for tallies in beats:
            for env, tally in tallies.items():
                sums[env].add(tally)
        return sums, len(beats) * BEAT_S


def quantile(latencies: list[int], share: float) -> float | None:
    """In seconds, interpolated within its bucket as Prometheus does."""
    rank, lower = share * sum(latencies), 0.0
    if not rank:
        return None
    for upper, count in zip(LATENCY_BOUNDS_S, latencies, strict=False):
        if rank <= count:
            return lower + (upper - lower) * rank / count
        rank, lower = rank - count, upper
    return lower
