"""Decodes stored records into episodes, for both the journal and the archive.

A record that cannot be decoded is replaced by a stand-in, and the episode's `damage` field reports it. A record in a
later format is not damaged. It raises `NewerFormat`, and must be left for a process that can read it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from envhost import wire
from envhost.errors import EnvhostError
from envhost_store import deltas
from envhost_store.records import (
    COMPACT_FORMAT,
    FORMAT,
    NULL,
    Delta,
    Episode,
    Header,
    Receipt,
    Seal,
    StandaloneTrace,
    StepRecord,
    TracedStepRecord,
)

_RecordT = TypeVar("_RecordT", bound=Header | StepRecord | Seal | Receipt | StandaloneTrace)
_headers = msgspec.json.Decoder(Header)
_entries = msgspec.json.Decoder(StepRecord | TracedStepRecord | Seal)
_receipts = msgspec.json.Decoder(Receipt)
_standalone_traces = msgspec.json.Decoder(StandaloneTrace)
_pages = msgspec.json.Decoder(list[StepRecord | TracedStepRecord | Seal | Delta | int])

_STATED_FORMAT = re.compile(rb'(?:\{"format":|\["\w+",|\[)([1-9]\d),')
"""Later formats must be numbered from 10 to 99, so that one corrupt byte cannot make a record look like one of them."""
_STAND_IN_METADATA = Raw(b'{"damaged":true}')
_STAND_IN_TOKEN = -1


class NewerFormat(EnvhostError):
    def __init__(self, found: int) -> None:
        message = f"a stored record has format {found}, which a newer envhost wrote; upgrade this one"
        super().__init__("unavailable", message, 30)


def read_episode(
    episode_id: str,
    header: bytes,
    entries: Sequence[bytes],
    first: int = 0,
    bases: Mapping[int, bytes] | None = None,
    name: str | None = None,
) -> Episode:
    """Decode the records from step `first` on. Inherited steps are omitted, so the result may start at a later step.

    `bases` contains the later records that `deltas.missing_bases` lists. `name` is the session's name, if it is known.
    """
    found = _read(_headers, header)
    if found and _is_consistent(found, episode_id, name):
        episode = Episode(found, [])
    else:
        episode = Episode(_stand_in_header(episode_id, header, name), [], damage="the stored header is damaged")
    episode.first = min(max(first, episode.header.inherited), first + len(entries))
    own = dict(enumerate(entries[episode.first - first :], episode.first))
    for number, stored in deltas.expand({**own, **(bases or {})}):
        if number not in own:
            continue
        entry = read_entry(stored)
        if isinstance(entry, Seal):
            episode.seal = entry
        elif entry is None:
            episode.steps.append(stand_in_step(episode.header))
            episode.damage = damage_of_step(number)
        elif stored is not own[number] and episode.steps and number > episode.first:
            episode.steps.append(_without_state(entry))
            episode.has_all_states = False
        else:
            episode.steps.append(entry)
    episode.steps.reverse()
    return episode


def read_tail(episode_id: str, header: bytes, length: int, ending: Sequence[bytes], name: str | None = None) -> Episode:
    """Decode the header, last step and seal of a list of `length` records. `ending` contains the last two records."""
    entries = ending[-2:] if read_seal(ending[-1]) else ending[-1:]
    return read_episode(episode_id, header, entries, length - 1 - len(entries), name=name)


def read_entry(stored: bytes) -> StepRecord | Seal | None:
    """Decode a step or a seal. Return None if the record is damaged."""
    entry: StepRecord | Seal | None = _read(_entries, stored)
    return entry


def read_seal(stored: bytes) -> Seal | None:
    entry = read_entry(stored) if stored.startswith(b'["seal",') else None
    return entry if isinstance(entry, Seal) else None


def read_receipt(stored: bytes) -> Receipt:
    """Decode a receipt.

    A damaged one matches no request, so a repeated request gets a conflict and never runs twice.
    """
    return _read(_receipts, stored) or Receipt(FORMAT, "", 0, [])


def read_standalone_trace(stored: bytes) -> StandaloneTrace | None:
    """Decode a standalone trace. Return None if the record is damaged."""
    return _read(_standalone_traces, stored)


def find_damaged(records: Sequence[bytes], has_header: bool) -> list[int]:
    """Return the indexes of the steps and seals that cannot be decoded. For speed, deltas are not expanded."""
    if _are_wellformed(records[has_header:]):
        return []
    damaged = [index for index in range(has_header, len(records)) if not _are_wellformed([records[index]])]
    for index in damaged:
        _refuse_newer(records[index])
    return damaged


def damage_of_step(number: int) -> str:
    return f"the stored record of step {number} is damaged"


def stand_in_step(header: Header) -> StepRecord:
    turn = wire.Turn(NULL, wire.EMPTY, metadata=_STAND_IN_METADATA)
    return StepRecord(FORMAT, header.env_version, _STAND_IN_TOKEN, header.created_at, NULL, turn)


def is_stand_in(step: StepRecord) -> bool:
    return step.token == _STAND_IN_TOKEN


def has_damaged_header(options: Raw) -> bool:
    """Return whether these are a stand-in header's options. They contain the damaged bytes, with session id and row."""
    return bytes(options).startswith(b'{"damaged_header":')


def _read(decoder: msgspec.json.Decoder[_RecordT], stored: bytes) -> _RecordT | None:
    try:
        stored.decode()  # msgspec does not check that the parts which stay `Raw` are UTF-8.
        record = decoder.decode(stored)
        if FORMAT <= record.format <= COMPACT_FORMAT:
            return record
    except (ValueError, RecursionError):
        pass
    _refuse_newer(stored)
    return None


def _is_consistent(header: Header, episode_id: str, name: str | None) -> bool:
    inherits = header.format == COMPACT_FORMAT
    expected = header.parent.step if inherits and header.parent else 0
    is_ours = header.episode_id == episode_id and name in (None, f"{header.owner}/{header.session_id}")
    if header.has_later_fields:  # Such a header has format 2 whether or not it inherits steps.
        is_its_row = not header.row or header.row.index == header.seed
        return is_ours and inherits and header.inherited in (0, expected) and is_its_row
    return is_ours and header.inherited == expected


def _are_wellformed(records: Sequence[bytes]) -> bool:
    try:
        found = _pages.decode((b"[%b]" % b",".join(records)).decode())
    except (ValueError, RecursionError):
        return False
    formats = {each.format for each in found if not isinstance(each, int)}
    return len(found) == len(records) and formats <= {FORMAT, COMPACT_FORMAT}


def _refuse_newer(stored: bytes) -> None:
    if stated := _STATED_FORMAT.match(stored):
        raise NewerFormat(int(stated[1]))


def _without_state(step: StepRecord) -> StepRecord:
    """Drop a step's state to save memory. The other parts are copied, since a `Raw` keeps its whole source alive."""
    turn = replace(step.turn, state=NULL, observation=step.turn.observation.copy(), metadata=step.turn.metadata.copy())
    turn.calls = tuple(replace(call, result=call.result.copy()) for call in turn.calls)
    if isinstance(step, TracedStepRecord):
        step = replace(step, trace=step.trace.copy())
    return replace(step, action=step.action.copy(), turn=turn)


def _stand_in_header(episode_id: str, stored: bytes, name: str | None) -> Header:
    """Build a stand-in from the names that survive in a damaged header. The damaged bytes are kept in its options."""

    def field(key: bytes) -> str:
        found = re.search(rb'"%b":"([\w.:+-]{1,128})"' % key, stored.partition(b'"options"')[0])
        return found[1].decode() if found else "unknown"

    owner, _, session_id = name.partition("/") if name else (field(b"owner"), "", field(b"session_id"))
    return Header(
        episode_id=episode_id,
        owner=owner,
        session_id=session_id,
        created_at=int(episode_id[:11], 16) / 1000,
        env=field(b"env"),
        env_version=field(b"env_version"),
        task=None,
        split="train",
        seed=0,
        options=Raw(wire.encode({"damaged_header": stored})),
    )
