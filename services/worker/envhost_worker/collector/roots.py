"""Finds the snapshots that an episode's records name."""

import contextlib
import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from envhost.wire import CallRecord, Digest
from envhost_store import decoding, deltas
from envhost_store.records import PLACEHOLDER, Damaged, StepRecord

_LIKE_A_DIGEST = re.compile(rb"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


class _ShellResult(msgspec.Struct):
    snapshot: Digest


class Roots(NamedTuple):
    snapshots: set[str]
    guesses: set[str]
    """If a record is damaged, every other string in the episode that looks like a digest, such as one in a state."""
    is_whole: bool


def roots_of(records: Mapping[int, bytes]) -> Roots:
    """Return the snapshots that an episode's own records refer to. Raise `NewerFormat` if a record is too new.

    `records` is indexed by position. Inherited steps are skipped, because retention keeps the fork's parent, whose
    records cover them.
    """
    entries = {place: record for place, record in records.items() if place and record != PLACEHOLDER.encode()}
    snapshots, is_whole = set[str](), True
    for _, stored in deltas.expand(entries):
        entry = decoding.read_entry(stored)
        is_whole &= entry is not None
        if isinstance(entry, StepRecord):
            found = [snapshot_of(call) for call in entry.turn.calls if call.kind == "shell"]
            is_whole &= all(found)
            snapshots.update(filter(None, (entry.turn.snapshot, *found)))
    if is_whole:
        return Roots(snapshots, set(), True)
    guesses = {
        each.decode() for _, stored in deltas.expand(entries) for each in _LIKE_A_DIGEST.findall(_unwrapped(stored))
    }
    return Roots(snapshots, guesses - snapshots, False)


def snapshot_of(call: CallRecord) -> str | None:
    with contextlib.suppress(ValueError):
        return msgspec.json.decode(call.result, type=_ShellResult).snapshot if call.kind == "shell" else None
    return None


def _unwrapped(stored: bytes) -> bytes:
    """Return a record's original bytes, removing the archive's `Damaged` wrapper if there is one."""
    with contextlib.suppress(ValueError):
        return msgspec.json.decode(stored, type=Damaged).data
    return stored
