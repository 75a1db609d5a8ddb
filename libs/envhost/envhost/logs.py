"""The log of a service's process: one JSON object a line, or plain text on a terminal.

What a call passes as `extra`, such as `session_id`, becomes fields of its line.
"""

import json
import logging
import os
import sys
from datetime import UTC, datetime
from typing import Any

MOST_LINES_PER_S = 200
_PACKAGES = ("envhost", *(f"envhost_{part}" for part in ("store", "backends", "gateway", "worker", "launcher", "cli")))
_LEVELS = ("debug", "info", "warning", "error")
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def configure(part: str) -> None:
    """Log to standard error, as `ENVHOST_LOG_FORMAT` and `ENVHOST_LOG_LEVEL` say."""
    form = _choice("ENVHOST_LOG_FORMAT", ("json", "text"), "text" if sys.stderr.isatty() else "json")
    level = logging.getLevelNamesMapping()[_choice("ENVHOST_LOG_LEVEL", _LEVELS, "warning").upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(part) if form == "json" else _Text("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_Throttle())
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])  # Libraries say much at `info`.
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(level)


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
        return json.dumps(line, default=str)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={json.dumps(value, default=str)}" for name, value in _extras(record).items())
        return " ".join([super().formatMessage(record), *fields])


class _Throttle(logging.Filter):
    """Limits lines per second, since an outage fails thousands of steps. The next line says how many were `dropped`."""

    def __init__(self) -> None:
        super().__init__()
        self._second = self._written = self._dropped = 0

    def filter(self, record: logging.LogRecord) -> bool:
        if int(record.created) != self._second:
            self._second, self._written = int(record.created), 0
        if self._written >= MOST_LINES_PER_S:
            self._dropped += 1
            return False
        self._written += 1
        if self._dropped:
            record.dropped, self._dropped = self._dropped, 0
        return True
