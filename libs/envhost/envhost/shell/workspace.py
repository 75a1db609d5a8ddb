"""`ctx.shell`, through which an environment uses a sandbox."""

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
    """The result of `Shell.run`.

    If a command times out or runs out of memory, the files that it had already written are kept.

    Attributes:
        output: The command's standard output and standard error, combined.
        exit_code: The command's exit status. It is 124 if the command timed out.
        timed_out: Whether the command was stopped at its time limit.
        truncated: Whether the output was too long, in which case `output` contains only its start and its end.
        out_of_memory: Whether a process was killed for using too much memory.
        duration_s: How long the command ran, in seconds.
    """

    output: str
    exit_code: int
    timed_out: bool
    truncated: bool
    out_of_memory: bool
    duration_s: float


class WorkspaceFull(OSError):
    """A workspace has reached its disk limit. The machine's own disk is not the cause."""


class Shell:
    """An episode's workspace: its files, and the commands that run on them in a sandbox.

    An environment receives one as `ctx.shell`. An episode starts in the empty folder `/workspace`, and can run the
    programs of the sandbox's machine. The files, the working directory and the exported variables are saved with each
    step. Processes end when their command ends.

    Each method that you await is a recorded call. Calls that are gathered on one `Shell` run one after another.

    Args:
        call: Sends an operation to the sandbox. envhost creates each shell, so an environment never passes this.
        snapshot: The snapshot to start from, or None for the one that the step started with.

    Example:
        ```python
        await ctx.shell.write("hello.py", "print('hello')")
        done = await ctx.shell.run("python3 hello.py", timeout=10)
        assert (done.output.strip(), done.exit_code) == ("hello", 0)
        ```
    """

    def __init__(self, call: Callable[[ShellCall], Awaitable[CallRecord]], snapshot: str | None = None) -> None:
        self._call = call
        self._first = snapshot
        self._snapshot = snapshot
        """The current snapshot. None means the one that the step started from, which only the host knows."""
        self._turn = asyncio.Lock()

    async def run(self, command: str, timeout: float = 60) -> CommandResult:
        """Run a bash command or script, with no input.

        Args:
            command: The command or script.
            timeout: The time limit in seconds. The command's time does not count towards the step's deadline.

        Returns:
            The command's output and exit code. A command that fails or times out does not raise an exception.
        """
        done = await self._apply(Run(command, timeout))
        return CommandResult(
            done.output, done.exit_code, done.timed_out, done.truncated, done.out_of_memory, done.duration_s
        )

    async def read(self, path: str | PurePath) -> str:
        """Read a text file.

        Args:
            path: The file's path. A relative path starts in the working directory.

        Returns:
            The file's text. Bytes that are not valid UTF-8 are replaced by U+FFFD.

        Raises:
            OSError: If the file is missing, is not a regular file, or is larger than 4 MiB.
        """
        return (await self.read_bytes(path)).decode(errors="replace")

    async def read_bytes(self, path: str | PurePath) -> bytes:
        """Read a binary file. No program runs in the sandbox to do this, so the agent cannot forge the result.

        Args:
            path: The file's path. A relative path starts in the working directory.

        Returns:
            The file's content.

        Raises:
            OSError: If the file is missing, is not a regular file, or is larger than 4 MiB.
        """
        return (await self._apply(Read(os.fspath(path)))).content

    async def write(self, path: str | PurePath, content: str | bytes, *, executable: bool = False) -> None:
        """Write one file, and create any missing folders.

        Args:
            path: The file's path. A relative path starts in the working directory.
            content: Bytes, or text, which is encoded as UTF-8.
            executable: Whether to make the file executable.

        Raises:
            OSError: If the file cannot be written.
        """
        await self.write_files({os.fspath(path): content}, executable=executable)

    async def write_files(self, files: Mapping[str, str | bytes], *, executable: bool = False) -> None:
        """Write several files in one call, and create any missing folders.

        Args:
            files: The content of each file, as text or bytes, by its path.
            executable: Whether to make the files executable.

        Raises:
            OSError: If any file cannot be written. In that case, none of the files is written.
        """
        contents = {os.fspath(path): each.encode() if isinstance(each, str) else each for path, each in files.items()}
        await self._apply(Write(contents, executable))

    async def save(self) -> str:
        """Take a snapshot of the workspace.

        Returns:
            The snapshot's digest. You can keep it in the state, and pass it to `restore` or `copy` in a later step.
        """
        return self._snapshot or (await self._apply(Write({}))).snapshot

    def restore(self, snapshot: str) -> None:
        """Return the workspace to an earlier snapshot.

        Args:
            snapshot: A digest that `save` returned.

        Raises:
            ValueError: If `snapshot` does not have the form of a digest.
        """
        self._snapshot = _checked(snapshot)

    def copy(self, snapshot: str | None = None) -> "Shell":
        """Create a separate workspace, whose changes are not saved with the episode.

        Args:
            snapshot: A digest that `save` returned. By default, the copy starts from this workspace as it is now.

        Returns:
            The new workspace.

        Raises:
            ValueError: If `snapshot` does not have the form of a digest.
        """
        return Shell(self._call, self._snapshot if snapshot is None else _checked(snapshot))

    def original(self) -> "Shell":
        """Create a separate workspace that starts where this one started.

        Returns:
            If this workspace is a copy, a new one as it was when it was copied. Otherwise, a new one as it was at the
            start of the step.
        """
        return Shell(self._call, self._first)

    async def take(self, source: "Shell", paths: Sequence[str | PurePath]) -> None:
        """Replace some files or folders with their contents in another workspace.

        A grader uses this method to bring only the agent's work into a clean base. It follows no links in `source`, and
        copies neither the working directory nor any variables.

        Args:
            source: The workspace to copy from.
            paths: The files and folders to replace. A path that does not exist in `source` is removed here.

        Raises:
            OSError: If a path cannot be replaced. In that case, nothing is changed.

        Example:
            ```python
            clean = ctx.shell.copy(state.start)
            await clean.take(ctx.shell, ["src"])
            ```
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
        raise ValueError(f"{snapshot[:80]!r} is not a snapshot's digest; pass a value that `save` returned")
    return snapshot
