"""The flags that each instruction takes, and the values that each flag takes."""

import re
from collections.abc import Callable, Iterator

from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, Word, split_pair
from envhost_configdebug.formats.dockerfile.validation.errors import RuleError

DURATIONS = ("interval", "timeout", "start-period", "start-interval")
FLAGS = {
    "ADD": ("chown", "chmod", "link", "keep-git-dir", "checksum", "exclude", "unpack"),
    "COPY": ("from", "chown", "chmod", "link", "parents", "exclude"),
    "FROM": ("platform",),
    "HEALTHCHECK": (*DURATIONS, "retries"),
    "RUN": ("mount", "network", "security", "device"),
}
SWITCHES = ("link", "keep-git-dir", "parents", "unpack")
MOUNT_SYNONYMS = {"dst": "target", "destination": "target", "src": "source", "ro": "readonly", "rw": "readwrite"}

_REPEATABLE = ("mount", "exclude", "device")
_MOUNT_SWITCHES = ("readonly", "readwrite", "required")
_MOUNT_KEYS = ("type", "from", "source", "target", "id", "sharing", "mode", "uid", "gid", "size", "env")
_MOUNT_CHOICES = {"type": ("bind", "cache", "tmpfs", "secret", "ssh"), "sharing": ("shared", "private", "locked")}
_MOUNT_ONLY_FOR = {
    **dict.fromkeys(("mode", "uid", "gid"), ("cache", "secret", "ssh")),
    "required": ("secret", "ssh"),
    "sharing": ("cache",),
    "size": ("tmpfs",),
    "from": ("bind", "cache", "tmpfs", "ssh"),
}
_MOUNT_FORMS = {"mode": "[0-7]+", "uid": "[0-9]+", "gid": "[0-9]+", "size": r"(?i)[0-9.]+ ?[kmgtp]?i?b?"}
_MOUNT_FORMS |= dict.fromkeys(_MOUNT_SWITCHES, "(?i)true|false|[01tf]")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_SPAN = re.compile(r"([0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(ns|us|µs|ms|s|m|h)")
_DURATION = re.compile(rf"\+?(?:0|(?>{_SPAN.pattern})++)")
_MODE = re.compile(r"0*[0-7]{1,4}|[ugoa]*+(?>[-+=][rwxXstugo]*+)++(?>,[ugoa]*+(?>[-+=][rwxXstugo]*+)++)*+")


def unquoted(value: str) -> str:
    return value.replace('"', "").replace("'", "")


def seconds(value: str) -> float | None:
    """Returns the length of a duration as Go writes it, such as `1m30s`."""
    if not _DURATION.fullmatch(value):
        return None
    return round(sum(float(count) * _SECONDS[unit] for count, unit in _SPAN.findall(value)), 9)


def mount_options(value: Word) -> Iterator[tuple[Word, Word | None]]:
    return (split_pair(Word(found[0], value.start + found.start())) for found in re.finditer("[^,]+", value.text))


def mount_key(key: Word) -> str:
    name = unquoted(key.text).lower()
    return MOUNT_SYNONYMS.get(name, name)


def check_flags(instruction: Instruction) -> None:
    known, seen = FLAGS.get(instruction.name, ()), set()
    for flag in instruction.flags:
        name, value = split_pair(Word(flag.text[2:], flag.start + 2))
        if name.text not in known:
            raise RuleError(f"unknown flag: --{name.text}", name, known=known)
        if name.text in seen and name.text not in _REPEATABLE:
            raise RuleError(f"duplicate flag specified: --{name.text}", flag, "drop")
        seen.add(name.text)
        if name.text in SWITCHES:
            if value and unquoted(value.text).lower() not in ("true", "false"):
                raise RuleError(f"expecting boolean value for flag {name.text}, not: {value.text}", value)
        elif value is None:
            raise RuleError(f"missing a value on flag: --{name.text}", flag, "equals")
        elif name.text in _RULES and value.text:
            _RULES[name.text](value, unquoted(value.text))


def _duration(word: Word, value: str) -> None:
    length = seconds(value)
    if length is None:
        problem = "missing unit in" if value.isdigit() else "invalid"
        raise RuleError(f'time: {problem} duration "{value}"', word, "duration")
    if 0 < length < 0.001:
        raise RuleError(f'interval "{value}" cannot be less than 1ms', word)


def _matching(form: str | re.Pattern[str], message: str, expanded: bool = True) -> Callable[[Word, str], None]:
    def check(word: Word, value: str) -> None:
        if not (expanded and "$" in value) and not re.fullmatch(form, value):
            raise RuleError(message.format(value), word, known=form.split("|") if isinstance(form, str) else ())

    return check


def _mount(word: Word, _: str) -> None:
    given: dict[str, tuple[Word, str]] = {}
    for key, written in mount_options(word):
        name, value = mount_key(key), unquoted(written.text) if written else "true"
        if name not in (*_MOUNT_KEYS, *_MOUNT_SWITCHES):
            raise RuleError(f"unexpected key '{key.text}' in mount", key, known=(*_MOUNT_KEYS, *_MOUNT_SWITCHES))
        if written is None and name not in _MOUNT_SWITCHES:
            raise RuleError(f"invalid field '{key.text}' must be a key=value pair", key)
        if written and "$" not in value:
            if value.lower() not in _MOUNT_CHOICES.get(name, [value.lower()]):
                raise RuleError(f'unsupported mount {name} "{value}"', written, known=_MOUNT_CHOICES[name])
            if not re.fullmatch(_MOUNT_FORMS.get(name, ".*"), value):
                raise RuleError(f"invalid value for {name}: {value}", written)
        given[name] = key, value
    kind = given["type"][1].lower() if "type" in given else "bind"
    for name, (key, _) in given.items():
        if "$" not in kind and kind not in _MOUNT_ONLY_FOR.get(name, [kind]):
            raise RuleError(f"unexpected key '{name}' for mount type '{kind}'", key)
    if kind == "secret" and not given.keys() & {"source", "target", "id"}:
        raise RuleError("invalid secret mount. one of source, target or id required", word)
    if kind in ("bind", "cache", "tmpfs") and "target" not in given:
        raise RuleError('invalid mount target "/": the mount has no target', word)


_RULES: dict[str, Callable[[Word, str], None]] = {
    **dict.fromkeys(DURATIONS, _duration),
    "checksum": _matching(re.compile("sha(256|384|512):[0-9a-f]{64,128}|[0-9a-f]{4,64}"), "invalid checksum: {}"),
    "chmod": _matching(_MODE, "invalid chmod parameter: '{}'. it should be octal string and between 0 and 07777"),
    "from": _matching(re.compile("[^$]*"), "variable expansion is not supported for --from: {}", expanded=False),
    "mount": _mount,
    "network": _matching("default|none|host", 'invalid network mode "{}"', expanded=False),
    "platform": _matching(re.compile(r"[\w.()-]+(/[\w.-]+){0,2}"), 'failed to parse platform "{}"'),
    "retries": _matching(re.compile(r"\+?[0-9]{1,9}"), '--retries must be a number, not "{}"', expanded=False),
    "security": _matching("sandbox|insecure", 'security "{}" is not valid', expanded=False),
}
