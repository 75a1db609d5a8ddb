"""The input of a run's process. It arrives on standard input, so the key is in no job, argument or file."""

from typing import Any

import msgspec


class RunSpec(msgspec.Struct, kw_only=True):
    """`outcome` is a file, in which the process leaves a JSON pair: the run's status, and why it failed."""

    run_id: str
    kind: str
    settings: dict[str, Any]
    url: str
    key: str | None
    folder: str
    outcome: str

    def encode(self) -> bytes:
        return msgspec.json.encode(self)
