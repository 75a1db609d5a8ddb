"""The rules for values that are known only once variables are expanded: images, ports and signals."""

import re

from envhost_configdebug.formats.dockerfile.syntax.instruction import Word
from envhost_configdebug.formats.dockerfile.validation.errors import RuleError

_SIGNALS = """ABRT ALRM BUS CHLD CLD CONT FPE HUP ILL INT IO IOT KILL PIPE POLL PROF PWR QUIT SEGV STKFLT STOP SYS TERM
    TRAP TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ RTMIN RTMAX"""
SIGNALS = tuple(f"SIG{each}" for each in _SIGNALS.split())

_HOST = r"(?:[a-zA-Z0-9]++(?>(?:\.|-++)[a-zA-Z0-9]++)*+|\[[0-9a-fA-F:]+\])(?::[0-9]+)?"
_COMPONENT = r"[a-z0-9]++(?>(?:\.|__?|-++)[a-z0-9]++)*+"
_IMAGE = re.compile(
    rf"(?:(?=[^/]*[.:A-Z]){_HOST}/)?{_COMPONENT}(?>/{_COMPONENT})*+(?::\w[\w.-]{{0,127}})?"
    r"(?:@(?:sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}))?",
    re.ASCII,
)
_PORTS = re.compile(r"\+?([0-9]{1,9})(?:-([0-9]{1,9}))?")
_PROTOCOLS = ("tcp", "udp", "sctp")


def check_image(word: Word, image: str) -> None:
    if not image:
        raise RuleError(f"base name ({word.text}) should not be blank", word, "global")
    if not _IMAGE.fullmatch(image):
        if _IMAGE.fullmatch(image.lower()):
            raise RuleError(f"invalid reference format: repository name ({image}) must be lowercase", word, "lower")
        raise RuleError(f'failed to parse stage name "{image}": invalid reference format', word, "global")


def check_port(word: Word, value: str) -> None:
    """Docker still takes `host:container`, and ignores the host's part."""
    mapping, _, protocol = value.partition("/")
    *host, ports = mapping.split(":")
    if not _is_range(ports):
        raise RuleError(f"invalid containerPort: {ports}", word, "port")
    if host and host[-1] and not _is_range(host[-1]):
        raise RuleError(f"invalid hostPort: {host[-1]}", word)
    if protocol and protocol.lower() not in _PROTOCOLS:
        raise RuleError(f"invalid proto: {protocol}", word, "replace", [f"{mapping}/tcp"])


def _is_range(text: str) -> bool:
    found = _PORTS.fullmatch(text)
    return bool(found and int(found[1]) <= int(found[2] or found[1]) <= 65535)


def signal_name(value: str) -> str:
    return "SIG" + value.upper().removeprefix("SIG")


def check_signal(word: Word, value: str) -> None:
    real_time = r"SIGRT(MIN\+([1-9]|1[0-5])|MAX-([1-9]|1[0-4]))"
    name = signal_name(value)
    if not (name in SIGNALS or re.fullmatch(real_time, name) or re.fullmatch(r"[-+]?0*[1-9][0-9]*", value)):
        raise RuleError(f"invalid signal: {value}", word, known=SIGNALS)
