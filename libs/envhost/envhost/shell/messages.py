"""The requests and responses of a sandbox service. Internal to envhost.

A sandbox is a function from a snapshot and an operation to a new snapshot and a result. The caller posts a
`SandboxRequest` as JSON to `ROUTE`. The response has status 200 and a `SandboxReply` as its body. Until the reply is
ready, the service sends a space every `HEARTBEAT_S`. If the caller disconnects, the operation is stopped.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from envhost.wire import Digest, Failure

VARIABLE = "ENVHOST_SANDBOXES"
ROUTE = "/v1/operations"
HEARTBEAT_S = 2.0
LONGEST_COMMAND_S = 24 * 3600
MAX_READ_BYTES = 4 << 20
MAX_PATHS = 10_000
"""The maximum number of paths in one `Write` or `Take`."""
LISTED_CHANGES = 100
SHOWN_COMMAND_CHARS = 4000
TIMED_OUT = 124
"""The exit code of a command that was stopped at its time limit."""

FilePath = Annotated[str, Meta(min_length=1, max_length=4095)]
"""A path in the sandbox. A relative one starts at the snapshot's working directory."""


class Run(Struct, tag="run"):
    """Run a bash script with no input. The new snapshot includes its working directory and exported variables."""

    command: str
    timeout_s: Annotated[float, Meta(gt=0, le=LONGEST_COMMAND_S)]


class Write(Struct, tag="write"):
    """Write files, creating their folders. With no files, this only returns the snapshot's digest."""

    files: Annotated[dict[FilePath, bytes], Meta(max_length=MAX_PATHS)]
    executable: bool = False


class Read(Struct, tag="read"):
    """Read a regular file. No program runs in the sandbox to do this, so the agent cannot forge the content."""

    path: FilePath


class Take(Struct, tag="take"):
    """Replace each path, recursively, with its content in `source`. A path that is missing in `source` is removed.

    Symbolic links in `source` are not followed. The working directory and the variables are not copied. The path `/`
    copies every file.
    """

    source: Digest | None
    paths: Annotated[list[FilePath], Meta(max_length=MAX_PATHS)]


Operation = Run | Write | Read | Take


class ShellCall(Struct):
    """A step's request to its host. Here and in `Take`, None means the snapshot that the step started from."""

    snapshot: Digest | None
    operation: Operation


class Limits(Struct, frozen=True):
    """The operator's limits for one environment's sandboxes."""

    network: bool
    processes: int
    disk_mb: int
    """The limit on everything that an episode has added to its base image."""
    memory_mb: int
    output_kb: int


class SandboxRequest(Struct):
    """A request to a sandbox service. Here and in `Take`, None means an empty workspace with the machine's programs."""

    snapshot: Digest | None
    operation: Operation
    limits: Limits
    owner: str = ""
    """Queued requests are served round-robin by owner."""


class Change(Struct, frozen=True):
    path: str
    kind: Literal["added", "modified", "deleted"]


class ShellResult(Struct, omit_defaults=True):
    """The recorded result of any operation. This is a stored format.

    The service has stored `snapshot` durably before it responds.
    """

    snapshot: Digest
    command: str = ""
    """The first `SHOWN_COMMAND_CHARS` characters of the command."""
    output: str = ""
    exit_code: int = 0
    timed_out: bool = False
    truncated: bool = False
    out_of_memory: bool = False
    duration_s: float = 0.0
    """The running time of the command, excluding the sandbox's overhead."""
    changes: tuple[Change, ...] = ()
    unlisted_changes: int = 0
    """The number of changes beyond the first `LISTED_CHANGES`."""
    content: bytes = b""
    error: str = ""
    """If a `Write`, `Read` or `Take` failed, the name of the errno, such as `ENOENT`. The workspace is unchanged."""
    path: str = ""
    """The path that was read, or that caused `error`."""


class SandboxReply(Struct):
    """A result or a failure.

    The failure's code is `unavailable` if a retry may succeed, `unusable` if only another service can run the
    operation, and otherwise `environment_failed`.
    """

    result: ShellResult | None = None
    failure: Failure | None = None
