"""The `Run` operation. Whatever the command does, it produces a result and not a failure."""

import os
import stat
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from envhost.shell.messages import SHOWN_COMMAND_CHARS, TIMED_OUT, Run, ShellResult
from envhost_sandbox import devices, linux, script
from envhost_sandbox.bases import SYSTEM_PATH
from envhost_sandbox.confinement import Confinement, Job
from envhost_sandbox.errors import Unusable
from envhost_sandbox.workspace import ROOT, LimitExceeded, Workspace

SHARED_MEMORY_MB = 64
_NOT_FOUND, _MISUSED = 127, 2


def run(workspace: Workspace, operation: Run, confinement: Confinement, stop: int) -> ShellResult:
    snapshot, limits, shown = workspace.snapshot, workspace.limits, operation.command[:SHOWN_COMMAND_CHARS]
    if "\0" in operation.command:
        return _not_run(workspace, shown, _MISUSED, "The command was not run, because it has a NUL character.")
    group = confinement.memory_group(workspace.stack, limits)
    workspace.make_upper(only_free_room=True)
    root = workspace.mount()
    if not (shell := next((path for path in script.SHELLS if _is_program(root, path)), None)):
        return _not_run(workspace, shown, _NOT_FOUND, "The command was not run, because there is no bash or /bin/sh.")
    on_machine = snapshot.image is None
    defaults = script.default_variables(workspace.storage.bases.search_path if on_machine else SYSTEM_PATH, shell)
    devices.mount_devices(root)
    state = _prepare_folders(workspace, operation.command)
    options = _variable_options(defaults | snapshot.variables)
    directory = str(PurePosixPath("/", snapshot.directory.replace("\0", "")))
    program = [shell, "-c", script.SCRIPT, PurePosixPath(shell).name, directory]

    outcome = confinement.run(Job(program, options, operation.timeout_s, limits, group), stop)

    notes: list[str] = []
    snapshot = script.carry_over(snapshot, os.pread(state, script.MAX_STATE_BYTES + 1, 0), defaults, notes)
    exit_code = TIMED_OUT if outcome.timed_out else outcome.exit_code
    try:
        result = workspace.commit(snapshot)
    except LimitExceeded as error:
        notes.append(f"Nothing that this command changed was kept, because {error.strerror}.")
        result, exit_code = ShellResult(workspace.save(workspace.snapshot)), exit_code or 1
    text = outcome.output.text()
    if notes and text and not text.endswith("\n"):
        text += "\n"
    return replace(
        result,
        command=shown,
        output=text + "".join(f"[{note}]\n" for note in notes[:10]),
        exit_code=exit_code,
        timed_out=outcome.timed_out,
        truncated=outcome.output.truncated,
        out_of_memory=outcome.out_of_memory,
        duration_s=round(outcome.duration_s, 6),
    )


def _not_run(workspace: Workspace, command: str, exit_code: int, note: str) -> ShellResult:
    return ShellResult(workspace.save(workspace.snapshot), command=command, output=f"[{note}]\n", exit_code=exit_code)


def _is_program(root: int, path: str) -> bool:
    try:
        descriptor = linux.open_beneath(root, path, os.O_PATH)
    except OSError:
        return False
    mode = os.fstat(descriptor).st_mode
    os.close(descriptor)
    return stat.S_ISREG(mode) and bool(mode & 0o111)


def _prepare_folders(workspace: Workspace, command: str) -> int:
    """Mount the only writable folders in /dev, each with a size limit. Return a descriptor of the state file."""
    shared, own, text = Path(ROOT, "dev/shm"), Path(ROOT + script.FOLDER), command.encode()
    uid, gid = workspace.storage.owner
    for folder, size, inodes in (
        (shared, min(workspace.limits.disk_mb, SHARED_MEMORY_MB) << 20, 4096),
        (own, len(text) + 4 * script.MAX_STATE_BYTES, 16),
    ):
        linux.mount_tmpfs(str(folder), f"mode=1777,size={size},nr_inodes={inodes},huge=never,uid={uid},gid={gid}")
    for name, content in {**script.FILES, "command": text}.items():
        (own / name).write_bytes(content)
    state = os.open(own / "state", os.O_RDONLY | os.O_CREAT, 0o600)
    workspace.stack.callback(os.close, state)
    os.fchown(state, uid, gid)
    return state


def _variable_options(variables: dict[str, str]) -> list[str]:
    if len(variables) > 2 * script.MAX_VARIABLES:
        raise Unusable(f"the snapshot has more than {script.MAX_VARIABLES:,} variables")
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise Unusable(f"the snapshot's variable {name[:100]!r} cannot be given to a program")
    return [word for name, value in variables.items() for word in ("--setenv", name, value)]
