"""The environment's side of a sandbox: `ctx.shell`."""

import asyncio
import errno
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import msgspec

from envhost.shell.messages import Operation, Read, Run, ShellCall, ShellResult, Take, Write
from envhost.wire import CallRecord


@dataclass(frozen=True)
class CommandResult:
    """How a command ended.

    `output` is its standard output and error together. If that was too long, it is `truncated` to its start and its
    end. A command that `timed_out` has the exit code 124, and one that ran `out_of_memory` had a process killed. In
    both cases, the files that it had written are kept.
    """

    output: str
    exit_code: int
    timed_out: bool
    truncated: bool
    out_of_memory: bool
    duration_s: float


class WorkspaceFull(OSError):
    """The limit on disk was reached in a sandbox, and not on this machine."""


class Shell:
    """An episode's files, and commands that run on them in a sandbox. Each operation is a recorded call.

    An episode begins in the empty folder `/workspace`, with the machine's own programs. Files, the working directory
    and exported variables are committed with the step. Processes end with their command. Operations that are gathered
    run one after another.

        await ctx.shell.write("hello.py", "print('hello')")
        done = await ctx.shell.run("python3 hello.py", timeout=10)
        assert (done.output, done.exit_code) == ("hello\\n", 0)
    """

    def __init__(self, call: Callable[[ShellCall], Awaitable[CallRecord]], snapshot: str | None = None) -> None:
        self._call = call
        self._first = snapshot
        self._snapshot = snapshot
        """None while it is the one that the step began with, which only the host knows."""
        self._turn = asyncio.Lock()

    async def run(self, command: str, timeout: float = 60) -> CommandResult:
        """Run a bash command for at most `timeout` seconds. That time does not count towards the step's deadline."""
        done = await self._apply(Run(command, timeout))
        return CommandResult(
            done.output, done.exit_code, done.timed_out, done.truncated, done.out_of_memory, done.duration_s
        )

    async def read(self, path: str | PurePath) -> str:
        """A file's text, with U+FFFD for what is not UTF-8. It raises as `read_bytes` does."""
        return (await self.read_bytes(path)).decode(errors="replace")

    async def read_bytes(self, path: str | PurePath) -> bytes:
        """A file's content. Raises `OSError` if it is missing, is not a regular file, or is over 4 MiB."""
        return (await self._apply(Read(os.fspath(path)))).content

    async def write(self, path: str | PurePath, content: str | bytes, *, executable: bool = False) -> None:
        """Write one file, as `write_files` does."""
        await self.write_files({os.fspath(path): content}, executable=executable)

    async def write_files(self, files: Mapping[str, str | bytes], *, executable: bool = False) -> None:
        """Write files by their paths, and make their folders. If one raises `OSError`, none is written."""
        contents = {os.fspath(path): each.encode() if isinstance(each, str) else each for path, each in files.items()}
        await self._apply(Write(contents, executable))

    async def save(self) -> str:
        """The digest of the workspace as it is now. Keep it in the state, for `restore` or `copy` in a later step."""
        return self._snapshot or (await self._apply(Write({}))).snapshot

    def restore(self, snapshot: str) -> None:
        """Go back to what `save` returned."""
        self._snapshot = _checked(snapshot)

    def copy(self, snapshot: str | None = None) -> "Shell":
        """A separate workspace that starts as this one is now, or else as `snapshot`. It is not committed."""
        return Shell(self._call, self._snapshot if snapshot is None else _checked(snapshot))

    def original(self) -> "Shell":
        """A separate workspace that starts as this one did: when it was copied, or else when the step began."""
        return Shell(self._call, self._first)

    async def take(self, source: "Shell", paths: Sequence[str | PurePath]) -> None:
        """Make these files or folders what they are in another workspace, which removes those that it lacks.

        A grader uses it to bring only the agent's work into a clean base:

            clean = ctx.shell.copy(state.start)
            await clean.take(ctx.shell, ["src"])
        """
        await self._apply(Take(source._snapshot, [paths] if isinstance(paths, str) else [str(each) for each in paths]))

    async def _apply(self, operation: Operation) -> ShellResult:
        async with self._turn:
            record = await self._call(ShellCall(self._snapshot, operation))
            result = msgspec.json.decode(record.result, type=ShellResult)
            if result.error:
                number = getattr(errno, result.error, errno.EIO)
                raise (WorkspaceFull if number == errno.ENOSPC else OSError)(number, os.strerror(number), result.path)
            self._snapshot = result.snapshot
            return result


def _checked(snapshot: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", snapshot):
        raise ValueError(f"a workspace takes what `save` returned, and {snapshot[:80]!r} is not a snapshot's digest")
    return snapshot
