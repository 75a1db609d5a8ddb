"""What a running step asks of the host of its calls. Internal to envhost."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from envhost.errors import EnvhostError
from envhost.wire import CallRecord, Failure

MAX_CALLS = 1000
"""In one step."""
MAX_REQUEST_BYTES = 8 << 20
MAX_RESULTS_BYTES = 8 << 20
"""Of all the calls of one step together."""
LONGEST_NAME = 128

_Name = Annotated[str, Meta(max_length=LONGEST_NAME)]


class CallKey(Struct, array_like=True, frozen=True):
    """Names a call within its step. Gathered calls finish in any order, so a position cannot."""

    kind: _Name
    name: _Name
    digest: _Name
    occurrence: int
    """How many calls with the same kind, name and digest the step has begun before this one."""

    @classmethod
    def of(cls, record: CallRecord) -> "CallKey":
        return cls(record.kind, record.name, record.digest, record.occurrence)

    def record(self, result: bytes, duration_s: float, *tokens: int | None) -> CallRecord:
        return CallRecord(
            self.kind, self.name, self.digest, self.occurrence, Raw(result), round(duration_s, 4), *tokens
        )

    def __str__(self) -> str:
        repeat = f", repeat {self.occurrence}" if self.occurrence else ""
        return f"ctx.{self.kind}({self.name!r}) with request {self.digest}{repeat}"


class AskModel(Struct, array_like=True, tag="ask"):
    """Answered by the call's record. `body` is a chat completion's request, without the model's name."""

    key: CallKey
    body: Raw


class UseShell(Struct, array_like=True, tag="shell"):
    """Answered by the call's record. `body` is a `ShellCall`."""

    key: CallKey
    body: Raw


class FindResult(Struct, array_like=True, tag="find"):
    """Answered by the call's record, or by None if the step must make the call itself."""

    key: CallKey


class KeepResult(Struct, array_like=True, tag="keep"):
    """Answered by the call's record, which is another one if another run of the step was first."""

    key: CallKey
    result: Raw
    duration_s: float

    @property
    def record(self) -> CallRecord:
        return self.key.record(bytes(self.result), self.duration_s)


HostedCall = AskModel | UseShell
"""A call that the host makes. An effect is made by the step itself."""
CallRequest = HostedCall | FindResult | KeepResult
CallHost = Callable[[CallRequest], Awaitable[CallRecord | None]]
"""It raises `EnvhostError` if the call fails."""


class CallReply(Struct, array_like=True):
    """What a `CallHost` returned or raised, on its way to a replica."""

    record: CallRecord | None = None
    failure: Failure | None = None


def check_results_size(size: int) -> None:
    if size > MAX_RESULTS_BYTES:
        raise EnvhostError(
            "environment_failed", f"the results of the step's calls are over {MAX_RESULTS_BYTES:,} bytes"
        )


decode_request: Callable[[bytes], CallRequest] = msgspec.json.Decoder(CallRequest).decode
