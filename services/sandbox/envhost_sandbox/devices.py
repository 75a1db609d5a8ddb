"""A sandbox's /dev.

Bubblewrap could create it, but would reread the host's whole mount table for each device. That doubles the cost of a
command on a machine that runs containers.
"""

from pathlib import Path

from envhost_sandbox import linux
from envhost_sandbox.bases import folder_in
from envhost_sandbox.errors import Unusable
from envhost_sandbox.namespaces import STAGE
from envhost_sandbox.workspace import ROOT

_TEMPLATE = Path(STAGE, "dev")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
_TERMINALS = 64
"""The limit on pseudo-terminals, because all sandboxes share the host's pool of a few thousand."""


def make_template() -> None:
    _TEMPLATE.mkdir()
    linux.mount_tmpfs(str(_TEMPLATE), "mode=755")
    for name in ("pts", "shm", ".shell"):
        (_TEMPLATE / name).mkdir()
    for name, target in _LINKS.items():
        (_TEMPLATE / name).symlink_to(target)
    for name in _DEVICES:
        (_TEMPLATE / name).touch()
        linux.mount(f"/dev/{name}", str(_TEMPLATE / name), flags=linux.MS_BIND)
    linux.mount("none", str(_TEMPLATE), flags=linux.MS_REMOUNT | linux.MS_RDONLY | linux.MS_NOSUID | linux.MS_NODEV)


def mount_devices(root: int) -> None:
    """Mount /dev. `root` is a descriptor of `ROOT`. The caller may then mount on `shm` and `.shell`."""
    with folder_in(root, Path("/dev")) as target:
        if not target:
            raise Unusable("the snapshot's /dev is not a folder")
        linux.mount(str(_TEMPLATE), target, flags=linux.MS_BIND | linux.MS_REC)
    options = f"mode=620,ptmxmode=666,max={_TERMINALS}"
    linux.mount("devpts", f"{ROOT}/dev/pts", "devpts", linux.MS_NOSUID | linux.MS_NOEXEC, options)
