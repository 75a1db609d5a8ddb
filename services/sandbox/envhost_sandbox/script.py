"""The shell script around a command, which starts it and captures its working directory and variables when it ends."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from envhost_store.blobs.snapshots import Snapshot

FOLDER = "/dev/.shell"
"""The folder in which the sandbox sees `FILES`, and the files `command` and `state`."""
FILES = {"start": Path(__file__).with_name("start.sh").read_bytes(), "apt.conf": b'APT::Sandbox::User "root";\n'}
SHELLS = ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh")
SCRIPT = f'. {FOLDER}/start; eval "$__envhost_command"; {{ __envhost_end; }} 2>/dev/null; exit $__envhost_code'
MAX_VARIABLES = 1000
MAX_STATE_BYTES = 128_000
"""The limit on the saved state. The kernel refuses to start a program with a longer variable."""

_SHELL_VARIABLES = ("PWD", "OLDPWD", "SHLVL", "_")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def default_variables(search_path: str, shell: str) -> dict[str, str]:
    fixed = {"HOME": "/root", "LANG": "C.UTF-8", "TERM": "dumb", "APT_CONFIG": f"{FOLDER}/apt.conf"}
    return {"PATH": search_path, "SHELL": shell, **fixed}


def carry_over(snapshot: Snapshot, state: bytes, defaults: Mapping[str, str], notes: list[str]) -> Snapshot:
    """Return the snapshot with the command's final working directory and variables.

    `state` is the directory and then each variable, each terminated by NUL, with one more NUL at the end. It is
    untrusted, because a command can forge it.
    """
    directory, ended, rest = state.partition(b"\0")
    if ended and directory.startswith(b"/") and len(directory) <= 4096:
        try:
            snapshot = replace(snapshot, directory=directory.removesuffix(b"\n").decode())
        except UnicodeError:
            notes.append("The working directory was not kept, because its name is not UTF-8.")
    pairs = [each.partition(b"=") for each in rest.split(b"\0") if each]
    if len(state) > MAX_STATE_BYTES or len(pairs) > MAX_VARIABLES:
        notes.append(f"The variables were not kept: there may be {MAX_VARIABLES:,}, with {MAX_STATE_BYTES:,} bytes.")
        return snapshot
    if not state.endswith(b"\0\0"):
        return snapshot
    variables = {name: value for name, value in snapshot.variables.items() if not _NAME.fullmatch(name)}
    for raw_name, _, raw_value in pairs:
        name = raw_name.decode(errors="replace")
        if _NAME.fullmatch(name) and name not in _SHELL_VARIABLES and not name.startswith("__envhost_"):
            try:
                value = raw_value.decode()
            except UnicodeError:
                notes.append(f"The variable {name[:100]} was not kept, because it is not UTF-8.")
                continue
            if name in snapshot.variables or value != defaults.get(name):
                variables[name] = value
    return replace(snapshot, variables=variables)
