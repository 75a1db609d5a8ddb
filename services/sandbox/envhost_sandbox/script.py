"""The shell's side of a command: how it is started, and how its directory and variables are learnt when it ends."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from envhost_store.snapshots import Snapshot

FOLDER = "/dev/.shell"
"""Where the sandbox sees the files `command`, `state` and `apt.conf`."""
APT_CONF = b'APT::Sandbox::User "root";\n'
MAX_VARIABLES = 1000
MAX_STATE_BYTES = 128_000
"""The kernel starts no program with a longer variable."""

_OF_THE_SHELL = ("PWD", "OLDPWD", "SHLVL", "_")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

_BASH = f"""
__envhost_save() {{
  builtin set +eux; builtin trap - DEBUG ERR; builtin local __envhost_name IFS=$'\\n';
  builtin compgen -e >| {FOLDER}/names;
  {{ builtin pwd -P; builtin printf '\\0';
    while builtin read -r __envhost_name; do
      builtin printf '%s=%s\\0' "$__envhost_name" "${{!__envhost_name}}";
    done < {FOLDER}/names;
    builtin printf '\\0'; }} >| {FOLDER}/state;
}};
IFS= read -r -d '' __envhost_command < {FOLDER}/command;
"""
_SH = f"""
__envhost_save() {{
  set +eux;
  {{ pwd -P; printf '\\0'; /bin/cat /proc/self/environ && printf '\\0'; }} >| {FOLDER}/state;
}};
__envhost_command=$(/bin/cat {FOLDER}/command);
"""
# The state is saved after the command as well as by the trap, because the command may set a trap of its own.
_RUN = """
trap '{ __envhost_save; } 2>/dev/null' EXIT;
eval "$__envhost_command";
{ __envhost_code=$?; (__envhost_save); exit $__envhost_code; } 2>/dev/null
"""
SHELLS = {
    path: " ".join(line.strip() for line in (script + _RUN).splitlines())  # One line, so that line numbers are right.
    for path, script in (
        ("/bin/bash", _BASH),
        ("/usr/bin/bash", _BASH),
        ("/usr/local/bin/bash", _BASH),
        ("/bin/sh", _SH),
    )
}
"""The script for each shell, best first."""


def default_variables(search_path: str) -> dict[str, str]:
    return {"PATH": search_path, "HOME": "/root", "LANG": "C.UTF-8", "TERM": "dumb", "APT_CONFIG": f"{FOLDER}/apt.conf"}


def carry_over(snapshot: Snapshot, state: bytes, defaults: Mapping[str, str], notes: list[str]) -> Snapshot:
    """`state` is the directory and each variable, all ended by NUL, and one more NUL. A command can forge it."""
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
        if _NAME.fullmatch(name) and name not in _OF_THE_SHELL:
            try:
                value = raw_value.decode()
            except UnicodeError:
                notes.append(f"The variable {name[:100]} was not kept, because it is not UTF-8.")
                continue
            if name in snapshot.variables or value != defaults.get(name):
                variables[name] = value
    return replace(snapshot, variables=variables)
