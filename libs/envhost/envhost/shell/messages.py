"""What a sandbox service is asked, and what it answers. Internal to envhost.

A sandbox is a function from a snapshot and an operation to a new snapshot and a result. A `SandboxRequest` is posted as
JSON to `ROUTE`. The answer has the status 200, and its body is a `SandboxReply`. Until that is ready, the service sends
a space every `HEARTBEAT_S`. If the caller leaves, the operation is stopped.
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
"""In one `Write` or `Take`."""
LISTED_CHANGES = 100
SHOWN_COMMAND_CHARS = 4000
TIMED_OUT = 124
"""The exit code of a command that was stopped at its time limit."""

FilePath = Annotated[str, Meta(min_length=1, max_length=4095)]
"""A path in the sandbox. A relative one starts at the snapshot's working directory."""


class Run(Struct, tag="run"):
    """Run a bash script with no input. Its working directory and exported variables go into the new snapshot."""

    command: str
    timeout_s: Annotated[float, Meta(gt=0, le=LONGEST_COMMAND_S)]


class Write(Struct, tag="write"):
    """Write files, and make their folders. With no files, it only gives the snapshot's digest."""

    files: Annotated[dict[FilePath, bytes], Meta(max_length=MAX_PATHS)]
    executable: bool = False


class Read(Struct, tag="read"):
    """Read a regular file. No program of the sandbox runs, so none can forge the content."""

    path: FilePath


class Take(Struct, tag="take"):
    """Make each path, with all that is below it, what it is in `source`. One that is missing there is removed here.

    No link is followed in `source`. The working directory and the variables are not taken. `/` takes every file.
    """

    source: Digest | None
    paths: Annotated[list[FilePath], Meta(max_length=MAX_PATHS)]


Operation = Run | Write | Read | Take


class ShellCall(Struct):
    """What a step asks of its host. Here and in `Take`, None stands for the snapshot that the step began with."""

    snapshot: Digest | None
    operation: Operation


class Limits(Struct, frozen=True):
    """The operator's limits for one environment's sandboxes."""

    network: bool
    processes: int
    disk_mb: int
    """For all that an episode has added to its base."""
    memory_mb: int
    output_kb: int


class SandboxRequest(Struct):
    """Here and in `Take`, None stands for an empty workspace on the machine's own programs."""

    snapshot: Digest | None
    operation: Operation
    limits: Limits
    owner: str = ""
    """Owners take turns when requests have to wait."""


class Change(Struct, frozen=True):
    path: str
    kind: Literal["added", "modified", "deleted"]


class ShellResult(Struct, omit_defaults=True):
    """The recorded result of any operation, so this is a stored format. `snapshot` is durable before it is answered."""

    snapshot: Digest
    command: str = ""
    """Its first `SHOWN_COMMAND_CHARS`."""
    output: str = ""
    exit_code: int = 0
    timed_out: bool = False
    truncated: bool = False
    out_of_memory: bool = False
    duration_s: float = 0.0
    """Of the command alone."""
    changes: tuple[Change, ...] = ()
    unlisted_changes: int = 0
    """How many there were beyond `LISTED_CHANGES`."""
    content: bytes = b""
    error: str = ""
    """The name of the errno, such as `ENOENT`, with which a `Write`, `Read` or `Take` failed. Nothing then changed."""
    path: str = ""
    """The path that was read, or that `error` is about."""


class SandboxReply(Struct):
    """A failure's code is `unavailable` if another try may succeed, `unusable` if only another service may, and
    otherwise `environment_failed`.
    """

    result: ShellResult | None = None
    failure: Failure | None = None
