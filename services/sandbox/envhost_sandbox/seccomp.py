"""The seccomp filter for a command's system calls, as a classic BPF program.

A sandbox has only one user id, so calls that change owners or ids succeed and do nothing. Calls fail if they reach
parts of the kernel that namespaces do not isolate, or that have often had vulnerabilities. Creating a user namespace
fails too.
"""

import errno
import socket
import struct

from envhost_sandbox.linux import CLONE_NEWUSER

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# Each entry has the call's numbers, in the order of ARCHITECTURES.
_FAKED = {
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "setuid": (105, 146),
    "setgid": (106, 144),
    "setreuid": (113, 145),
    "setregid": (114, 143),
    "setgroups": (116, 159),
    "setresuid": (117, 147),
    "setresgid": (119, 149),
}
_ABSENT = {
    "syslog": (103, 116),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "perf_event_open": (298, 241),
    "bpf": (321, 280),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
    "clone3": (435, 435),  # A filter cannot read this call's flags. The C library falls back to `clone`.
}
_WITH_NAMESPACE_FLAGS = {"clone": (56, 220), "unshare": (272, 97)}
_SOCKET = (41, 198)
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, 16)  # The last is netlink.
_FIRST_X32_CALL = 0x40000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16


def build_filter(machine: str) -> bytes:
    column = list(ARCHITECTURES).index(machine)
    allow, absent = _step(_RETURN, 0x7FFF0000), _answer(errno.ENOSYS)
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, ARCHITECTURES[machine], skip_if_true=1), absent]
    steps += [_step(_LOAD, _NUMBER), *_when(_IF_AT_LEAST, _FIRST_X32_CALL, absent)]
    for calls, answer in ((_FAKED, _answer(0)), (_ABSENT, absent)):
        for numbers in calls.values():
            if number := numbers[column]:
                steps += _when(_IF_EQUAL, number, answer)
    argument = _step(_LOAD, _FIRST_ARGUMENT)
    refuse_user_namespace = _when(_IF_ANY_BIT, CLONE_NEWUSER, _answer(errno.EPERM))
    for numbers in _WITH_NAMESPACE_FLAGS.values():
        steps += _when(_IF_EQUAL, numbers[column], argument, *refuse_user_namespace, allow)
    families = [step for family in _FAMILIES for step in _when(_IF_EQUAL, family, allow)]
    steps += _when(_IF_EQUAL, _SOCKET[column], argument, *families, _answer(errno.EAFNOSUPPORT))
    return b"".join([*steps, allow])


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _when(test: int, value: int, *steps: bytes) -> list[bytes]:
    return [_step(test, value, skip_if_false=len(steps)), *steps]


def _answer(error: int) -> bytes:
    return _step(_RETURN, 0x50000 | error)
