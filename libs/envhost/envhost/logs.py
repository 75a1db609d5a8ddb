"""Configures logging for a service: one JSON object on each line, or plain text on a terminal.

Values that a logging call passes in `extra`, such as `session_id`, become fields of the line.
"""

import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime
from typing import Any, TextIO

from envhost.redaction import own_secrets

MAX_LINES_PER_S = 200
_LONGEST_UNFINISHED_LINE = 1 << 16
_PARTS = ("store", "backends", "gateway", "worker", "launcher", "sandbox", "cli")
_PACKAGES = ("envhost", *(f"envhost_{part}" for part in _PARTS))
_LEVELS = ("debug", "info", "warning", "error")
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def configure(part: str, *, wrap_prints: bool = True) -> None:
    """Log to standard error, in the format `ENVHOST_LOG_FORMAT` and at the level `ENVHOST_LOG_LEVEL`.

    Warnings and uncaught exceptions are logged too. If the format is JSON, `wrap_prints` converts printed lines to JSON
    as well.
    """
    form = _choice("ENVHOST_LOG_FORMAT", ("json", "text"), "text" if sys.stderr.isatty() else "json")
    level = logging.getLevelNamesMapping()[_choice("ENVHOST_LOG_LEVEL", _LEVELS, "warning").upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(part) if form == "json" else _Text("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_Throttle())
    # Libraries are too verbose at `info`, so only our own packages log below `warning`.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(level)
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda failed: _log_uncaught(failed.exc_type, failed.exc_value, failed.exc_traceback)
    if form == "json" and wrap_prints:
        sys.stdout = _JsonLines(sys.stdout, _Json(part), "info")
        sys.stderr = _JsonLines(sys.stderr, _Json(part), "warning")


def _log_uncaught(*exc_info: Any) -> None:
    if exc_info[0] is not SystemExit:  # `SystemExit` is a normal way for a thread to end.
        logging.error("uncaught %s: %s", exc_info[0].__name__, exc_info[1], exc_info=exc_info)


def _choice(variable: str, choices: tuple[str, ...], default: str) -> str:
    chosen = os.environ.get(variable, "").lower() or default
    if chosen not in choices:
        sys.exit(f"envhost: {variable} must be one of {', '.join(choices)}")
    return chosen


def _extras(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _BUILT_IN}


class _Json(logging.Formatter):
    def __init__(self, part: str) -> None:
        super().__init__()
        self._part = part

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "part": self._part,
            "message": record.getMessage(),
            **_extras(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return own_secrets().hide(json.dumps(line, default=str))


class _JsonLines:
    """Replaces a standard stream, and writes each printed line as a JSON log line."""

    def __init__(self, stream: TextIO, formatter: _Json, level: str) -> None:
        self._stream = stream
        self._formatter = formatter
        self._level = level
        self._unfinished = ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in filter(None, lines):
            record = logging.makeLogRecord({"msg": line, "levelname": self._level})
            self._stream.write(f"{self._formatter.format(record)}\n")
            self._stream.flush()  # Otherwise a full buffer could be flushed in the middle of a line.
        if len(self._unfinished) > _LONGEST_UNFINISHED_LINE:
            self.flush()
        return len(text)

    def writelines(self, texts: list[str]) -> None:
        self.write("".join(texts))

    def flush(self) -> None:
        self.write("\n")
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return own_secrets().hide(super().format(record))

    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={json.dumps(value, default=str)}" for name, value in _extras(record).items())
        return " ".join([super().formatMessage(record), *fields])


class _Throttle(logging.Filter):
    """Limits the number of lines per second, because an outage makes thousands of steps fail at once.

    The next line that is written has a field `dropped`, which counts the lines that were skipped.
    """

    def __init__(self) -> None:
        super().__init__()
        self._second = self._written = self._dropped = 0

    def filter(self, record: logging.LogRecord) -> bool:
        if int(record.created) != self._second:
            self._second, self._written = int(record.created), 0
        if self._written >= MAX_LINES_PER_S:
            self._dropped += 1
            return False
        self._written += 1
        if self._dropped:
            record.dropped, self._dropped = self._dropped, 0
        return True
