"""The requests that a running step sends to its `CallHost`. Internal to envhost."""

from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from envhost.errors import EnvhostError
from envhost.wire import CallRecord, Failure

MAX_CALLS = 1000
"""The maximum number of calls in one step."""
MAX_REQUEST_BYTES = 8 << 20
MAX_RESULTS_BYTES = 8 << 20
"""The maximum total size of the results of one step's calls."""
LONGEST_NAME = 128

_Name = Annotated[str, Meta(max_length=LONGEST_NAME)]


class CallKey(Struct, array_like=True, frozen=True):
    """Identifies a call within its step. A position would not do, because concurrent calls finish in any order."""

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
    """Requests a model call, and gets its record. `body` is a chat completion request without the model's name."""

    key: CallKey
    body: Raw


class UseShell(Struct, array_like=True, tag="shell"):
    """Requests a shell operation, and gets its record. `body` is a `ShellCall`."""

    key: CallKey
    body: Raw


class FindResult(Struct, array_like=True, tag="find"):
    """Looks up a call's record. The response is None if there is none, and the step must then run the effect itself."""

    key: CallKey


class KeepResult(Struct, array_like=True, tag="keep"):
    """Stores an effect's result. The response is the stored record, which differs if a retry stored one first."""

    key: CallKey
    result: Raw
    duration_s: float

    @property
    def record(self) -> CallRecord:
        return self.key.record(bytes(self.result), self.duration_s)


HostedCall = AskModel | UseShell
"""A call that the host makes on the step's behalf. In contrast, the step runs an effect itself."""
CallRequest = HostedCall | FindResult | KeepResult
CallHost = Callable[[CallRequest], Awaitable[CallRecord | None]]
"""A function that handles a step's requests. It raises `EnvhostError` if a call fails."""


class CallReply(Struct, array_like=True):
    """The result or the error of a `CallHost`, as it is sent to a replica."""

    record: CallRecord | None = None
    failure: Failure | None = None


def check_results_size(size: int) -> None:
    if size > MAX_RESULTS_BYTES:
        raise EnvhostError(
            "environment_failed", f"the results of the step's calls are over {MAX_RESULTS_BYTES:,} bytes"
        )


decode_request: Callable[[bytes], CallRequest] = msgspec.json.Decoder(CallRequest).decode
