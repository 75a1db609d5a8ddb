"""Every few seconds, each gateway adds a report of its counts to one Redis stream. A step itself writes nothing there.

The stream's key and field names stay fixed, since gateways of two releases may run together.
"""

import secrets
import time
from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct, field

from envhost.errors import STATUS
from envhost_gateway.monitoring.meters import LATENCY_BOUNDS_S, Meter, Meters

REPORT_EVERY_S = 5
KEEP_S = 3600
STREAM = "eh:pulse"


class Counts(Struct, array_like=True, gc=False):
    """A `Meter`'s counts over some time."""

    latencies: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS_S) + 1))
    episodes: int = 0
    errors: dict[str, int] = {}

    @classmethod
    def of(cls, meter: Meter) -> "Counts":
        return cls(list(meter.latencies), meter.episodes, dict(meter.errors))

    @property
    def steps(self) -> int:
        return sum(self.latencies)

    @property
    def failed(self) -> int:
        """The errors that were not the caller's fault."""
        return sum(count for code, count in self.errors.items() if STATUS.get(code, 500) >= 500)

    def add(self, other: "Counts") -> None:
        self.latencies = [ours + theirs for ours, theirs in zip(self.latencies, other.latencies, strict=False)]
        self.episodes += other.episodes
        for code, count in other.errors.items():
            self.errors[code] = self.errors.get(code, 0) + count

    def since(self, earlier: "Counts") -> "Counts":
        latencies = [now - then for now, then in zip(self.latencies, earlier.latencies, strict=True)]
        return Counts(latencies, self.episodes - earlier.episodes, Counter(self.errors) - Counter(earlier.errors))


class MetricsReport(Struct, gc=False):
    """What one gateway did in the `REPORT_EVERY_S` seconds before `at`, and the environments it could not reach."""

    gateway: str
    at: int
    by_env: dict[str, Counts] = field(name="tallies")
    unreachable: list[str] = field(name="silent")


decode_report = msgspec.json.Decoder(MetricsReport).decode


class MetricsPublisher:
    def __init__(self, meters: Meters) -> None:
        self._name = secrets.token_hex(4)
        self._meters = meters
        self._published: dict[str, Counts] = {}

    async def publish(self, redis: Any, at: int, unreachable: list[str]) -> None:
        """If this fails the counts are dropped, since they would look like a burst later. `/metrics` has them."""
        earlier, self._published = self._published, {env: Counts.of(meter) for env, meter in self._meters.items()}
        by_env = {
            env: now.since(earlier.get(env, Counts()))
            for env, now in self._published.items()
            if now != earlier.get(env)
        }
        report = msgspec.json.encode(MetricsReport(self._name, at, by_env, unreachable))
        await redis.xadd(STREAM, {"beat": report}, minid=int((time.time() - KEEP_S) * 1000))
