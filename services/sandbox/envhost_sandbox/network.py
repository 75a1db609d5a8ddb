"""Gives a sandbox a network through slirp4netns, with no route to this machine or to a private address."""

import fcntl
import os
import re
import select
import shutil
import socket
import struct
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from envhost_sandbox import linux
from envhost_sandbox.errors import Unusable

_PRIVATE = ("10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16")
_GATEWAY = IPv4Address("10.0.2.2")
_SIOCADDRT, _RTF_UP, _RTF_GATEWAY, _RTF_REJECT = 0x890B, 0x1, 0x2, 0x200
_START_MS = 10_000


def connect(stack: ExitStack, pid: int, reachable: Sequence[IPv4Network]) -> None:
    """Connect the network namespace of a sandbox that has not started running yet, until `stack` closes."""
    if not (program := shutil.which("slirp4netns")):
        raise Unusable("a sandbox with a network needs slirp4netns; install the package of that name")
    _wait_for_loopback(pid)
    ready, says_ready = os.pipe()
    stack.callback(os.close, ready)
    complaints = linux.memfd_create("slirp4netns")
    stack.callback(os.close, complaints)
    options = ["--configure", "--mtu=65520", "--disable-host-loopback", "--enable-sandbox", "--enable-seccomp"]
    try:
        process = subprocess.Popen(
            [program, *options, f"--ready-fd={says_ready}", str(pid), "tap0"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            pass_fds=[says_ready],
            env={},
        )
    finally:
        os.close(says_ready)
    stack.callback(process.wait)
    stack.callback(process.kill)
    poll = select.poll()
    poll.register(ready, select.POLLIN)
    if not (poll.poll(_START_MS) and os.read(ready, 1)):
        said = " ".join(os.pread(complaints, 1000, 0).decode(errors="replace").split())
        raise Unusable(
            f"slirp4netns could not give the sandbox a network; it must be able to open /dev/net/tun ({said})"
        )
    own = re.findall(r"-- (\S+)\n\s+/(\d+) host LOCAL", Path("/proc/net/fib_trie").read_text())
    closed = {*map(IPv4Network, _PRIVATE), *(IPv4Network(f"{address}/{bits}") for address, bits in own)}
    closed = {each for each in closed if not each.is_loopback and not any(map(each.subnet_of, reachable))}
    with ThreadPoolExecutor(1) as thread:  # Use a throwaway thread, because it cannot leave the namespace again.
        thread.submit(_add_routes, pid, closed, {each for each in reachable if each.prefixlen}).result()


def _wait_for_loopback(pid: int) -> None:
    """Wait for bubblewrap to set up the loopback interface. Bubblewrap fails if slirp4netns does that first."""
    while b"127.0.0.1" not in Path(f"/proc/{pid}/net/fib_trie").read_bytes():
        time.sleep(0.001)


def _add_routes(pid: int, closed: set[IPv4Network], reachable: set[IPv4Network]) -> None:
    with Path(f"/proc/{pid}/ns/net").open("rb") as namespace:
        linux.setns(namespace.fileno(), linux.CLONE_NEWNET)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        for network in (*closed, *reachable):
            addresses = (network.network_address, _GATEWAY, network.netmask)
            flags = _RTF_UP | (_RTF_REJECT if network in closed else _RTF_GATEWAY)
            fields = [struct.pack("H2x4s8x", socket.AF_INET, each.packed) for each in addresses]
            if network in closed:
                fields[1] = bytes(16)
            fcntl.ioctl(control, _SIOCADDRT, struct.pack("L16s16s16sH62x", 0, *fields, flags))
