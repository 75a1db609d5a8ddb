"""The stored form of an episode: a header, a record for each step, and a seal if something else ended it.

This is a released format. Later versions must read it unchanged, or raise `FORMAT` and migrate.
"""

from dataclasses import dataclass
from typing import Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from envhost import wire
from envhost.environment import Split
from envhost.errors import EnvhostError

FORMAT = 1
NULL = Raw(b"null")

Status = Literal["live", "finished", "truncated", "abandoned", "lost"]


class Parent(Struct, frozen=True):
    episode_id: str
    step: int


class Header(Struct, frozen=True, kw_only=True, gc=False):
    """What never changes in an episode. `alias` is the `episode_id` that an OpenEnv client chose."""

    format: int = FORMAT
    episode_id: str
    owner: str
    session_id: str
    created_at: float
    env: str
    env_version: str
    task: str | None
    split: Split
    seed: int
    options: Raw
    labels: dict[str, str] = {}
    graders: list[str] = []
    parent: Parent | None = None
    alias: str | None = None

    @property
    def spec(self) -> wire.Spec:
        """What the episode's scenario is built from."""
        return wire.Spec(self.task, self.split, self.seed, self.options)


class StepRecord(Struct, array_like=True, tag="step", gc=False):
    """A step, or with a null action the reset. `token` lets a gateway recognise its own write."""

    format: int
    env_version: str
    token: int
    at: float
    action: Raw
    turn: wire.Turn

    @property
    def size(self) -> int:
        """The bytes of the parts whose length varies."""
        return len(self.action) + len(self.turn.state) + len(self.turn.observation) + len(self.turn.metadata)


class Seal(Struct, array_like=True, tag="seal", gc=False):
    """Ends an episode that the environment did not end. No step can follow it."""

    format: int
    env_version: str
    at: float
    status: Literal["abandoned", "lost"]
    reason: str


class Receipt(Struct, array_like=True):
    """What a request with an id did: `digest` identifies its body, and `episodes` are the ones it began."""

    format: int
    digest: str
    step: int
    episodes: list[tuple[str, str]]
    """Pairs of a session id and an episode id."""


@dataclass(slots=True)
class Episode:
    """A whole episode, or the part of it that starts at step `first`."""

    header: Header
    steps: list[StepRecord]
    seal: Seal | None = None
    first: int = 0

    @property
    def last(self) -> int:
        """The number of the last step held here."""
        return self.first + len(self.steps) - 1

    @property
    def status(self) -> Status:
        """Right only if the episode's last step is held here."""
        if self.seal:
            return self.seal.status
        turn = self.steps[-1].turn
        return "truncated" if turn.truncated else "finished" if turn.done else "live"

    @property
    def updated_at(self) -> float:
        return self.seal.at if self.seal else max(self.header.created_at, self.steps[-1].at)


_RecordT = TypeVar("_RecordT", bound=Header | StepRecord | Seal | Receipt)
_headers = msgspec.json.Decoder(Header)
_entries = msgspec.json.Decoder(StepRecord | Seal)
_receipts = msgspec.json.Decoder(Receipt)


def _read(decoder: msgspec.json.Decoder[_RecordT], stored: bytes) -> _RecordT:
    try:
        record = decoder.decode(stored)
        if record.format == FORMAT:
            return record
        problem = f"it has format {record.format}"
    except msgspec.DecodeError as error:
        problem = str(error)
    message = f"a stored record is not in format {FORMAT} ({problem}); if a newer envhost wrote it, upgrade this one"
    raise EnvhostError("unavailable", message, 30)


def read_header(stored: bytes) -> Header:
    return _read(_headers, stored)


def read_receipt(stored: bytes) -> Receipt:
    return _read(_receipts, stored)


def read_episode(header: Header, entries: list[bytes], first: int = 0) -> Episode:
    """Decode the records that follow a header. `first` is the number of the step that `entries` starts with."""
    episode = Episode(header, [], first=first)
    for stored in entries:
        entry: StepRecord | Seal = _read(_entries, stored)
        if isinstance(entry, Seal):
            episode.seal = entry
        else:
            episode.steps.append(entry)
    return episode
