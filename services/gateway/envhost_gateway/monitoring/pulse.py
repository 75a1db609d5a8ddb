"""How gateways share their figures. Every few seconds each adds a beat to one Redis stream; a step adds nothing."""

import secrets
import time
from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct, field

from envhost.errors import STATUS
from envhost_gateway.monitoring.meters import LATENCY_BOUNDS_S, Meter, Meters

BEAT_S = 5
KEEP_S = 3600
STREAM = "eh:pulse"


class Tally(Struct, array_like=True, gc=False):
    """A `Meter`'s counts over some time."""

    latencies: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS_S) + 1))
    episodes: int = 0
    errors: dict[str, int] = {}

    @classmethod
    def of(cls, meter: Meter) -> "Tally":
        return cls(list(meter.latencies), meter.episodes, dict(meter.errors))

    @property
    def steps(self) -> int:
        return sum(self.latencies)

    @property
    def failed(self) -> int:
        """The errors that were not the caller's fault."""
        return sum(count for code, count in self.errors.items() if STATUS.get(code, 500) >= 500)

    def add(self, other: "Tally") -> None:
        self.latencies = [ours + theirs for ours, theirs in zip(self.latencies, other.latencies, strict=False)]
        self.episodes += other.episodes
        for code, count in other.errors.items():
            self.errors[code] = self.errors.get(code, 0) + count

    def since(self, earlier: "Tally") -> "Tally":
        latencies = [now - then for now, then in zip(self.latencies, earlier.latencies, strict=True)]
        return Tally(latencies, self.episodes - earlier.episodes, Counter(self.errors) - Counter(earlier.errors))


class Beat(Struct, gc=False):
    """What one gateway did in the `BEAT_S` seconds before `at`, by environment, and which it could not reach."""

    gateway: str
    at: int
    tallies: dict[str, Tally]
    silent: list[str]


read_beat = msgspec.json.Decoder(Beat).decode


class Pulse:
    def __init__(self, meters: Meters) -> None:
        self._name = secrets.token_hex(4)
        self._meters = meters
        self._told: dict[str, Tally] = {}

    async def beat(self, redis: Any, at: int, silent: list[str]) -> None:
        """Counts whose beat fails are dropped: in a later one they would look like a burst. `/metrics` has them."""
        earlier, self._told = self._told, {env: Tally.of(meter) for env, meter in self._meters.items()}
        tallies = {
            env: now.since(earlier.get(env, Tally())) for env, now in self._told.items() if now != earlier.get(env)
        }
        beat = msgspec.json.encode(Beat(self._name, at, tallies, silent))
        await redis.xadd(STREAM, {"beat": beat}, minid=int((time.time() - KEEP_S) * 1000))
