"""Checks whether this machine can run sandboxes, and explains what is missing."""

import os
import platform
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from envhost_sandbox.errors import Unusable
from envhost_sandbox.seccomp import ARCHITECTURES
from envhost_sandbox.view import OPAQUE

OLDEST_KERNEL = (6, 6)
"""The first kernel whose tmpfs supports the extended attributes that overlayfs needs."""

_SWITCHES = (
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)
"""Kernel settings, each with the value that forbids user namespaces and a value that allows them."""


def find_problem(variables: Mapping[str, str] | None = None) -> str | None:
    """Return what the machine lacks, with the remedy, or None. This runs a trial command, and leaves no files."""
    with tempfile.TemporaryDirectory(prefix="envhost-") as folder:
        command = [sys.executable, "-P", "-m", "envhost_sandbox", "--check", "--scratch", f"{folder}/check"]
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return None if done.returncode == 0 else (done.stdout + done.stderr).strip()


def check_system() -> None:
    if platform.system() != "Linux":
        raise Unusable("sandboxes need Linux; run envhost in Compose, or name a service in ENVHOST_SANDBOXES")
    if platform.machine() not in ARCHITECTURES:
        raise Unusable(f"sandboxes need an {' or '.join(ARCHITECTURES)} processor, and this is {platform.machine()}")
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < OLDEST_KERNEL:
        oldest = ".".join(map(str, OLDEST_KERNEL))
        raise Unusable(f"sandboxes need Linux {oldest} or later, and this is {platform.release()}; upgrade the kernel")


def check_cache(folder: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=folder) as trial:
            os.mknod(f"{trial}/deleted", stat.S_IFCHR, 0)
            os.setxattr(trial, OPAQUE, b"y")
            if OPAQUE not in os.listxattr(trial):
                raise OSError("an attribute was not kept")
    except OSError as error:
        raise Unusable(
            f"layers cannot be unpacked in {folder} ({error}); set ENVHOST_SANDBOX_CACHE_DIR to a folder on ext4, "
            "XFS, Btrfs or tmpfs, which in a container must be a volume"
        ) from None


def explain_refusal(error: object) -> str:
    """Explain why namespaces or mounts were refused, as far as the kernel's settings reveal it."""
    for name, forbids, allows in _SWITCHES:
        switch = Path("/proc/sys", *name.split("."))
        if switch.exists() and switch.read_text().strip() == forbids:
            who = "AppArmor restricts" if "apparmor" in name else "the kernel forbids"
            return f"{who} user namespaces ({error}); allow them with `sysctl -w {name}={allows}`"
    return (
        f"the service may not make namespaces and mounts ({error}); "
        "in a container, it needs the security options that docs/guides/operating/compose-environments.md lists"
    )
