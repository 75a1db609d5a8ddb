"""The archive's form of an episode's records: the journal's list, unchanged, in compressed chunks.

The header is at position 0, step N is at position N + 1, and a seal comes last. A chunk is a JSON array of consecutive
records, compressed with Zstandard. This is a released format.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import zstandard
from msgspec import Raw

from envhost_store import decoding, deltas
from envhost_store.queries.totals import Totals
from envhost_store.records import Episode

_split_records = msgspec.json.Decoder(list[Raw]).decode


class Chunk(NamedTuple):
    start: int
    """The position of the chunk's first record."""
    stop: int
    """The position after the chunk's last record."""
    data: bytes

    @property
    def size(self) -> int:
        """The chunk's size in bytes before compression."""
        return zstandard.frame_content_size(self.data)

    def json(self) -> bytes:
        """Return the decompressed JSON, or empty bytes if the chunk is damaged."""
        try:
            return zstandard.decompress(self.data)
        except (zstandard.ZstdError, MemoryError):
            return b""

    def records(self, json: bytes | None = None) -> dict[int, bytes]:
        """Return the records by position. Pass `json` if it is already decompressed. Damaged records are empty."""
        positions = range(self.start, self.stop)
        try:
            return dict(zip(positions, map(bytes, _split_records(json or self.json())), strict=True))
        except (ValueError, MemoryError):
            return dict.fromkeys(positions, b"")


@dataclass(slots=True)
class Packed:
    """An ended episode, ready to be archived. `tail` contains its header, last step and seal."""

    tail: Episode
    chunks: list[Chunk]
    totals: Totals | None = None
    """The sums of the episode's rewards, or None if the worker will compute them later."""


def unpack(
    episode_id: str, chunks: Sequence[Chunk], first: int, last: int | None, chunks_at: Callable[[int], Sequence[Chunk]]
) -> Episode:
    """Decode steps `first` to `last`. `chunks` are the header's chunk and the chunks with those steps, in order."""
    records = {position: record for chunk in chunks for position, record in chunk.records().items()}
    stop = chunks[-1].stop if last is None else min(chunks[-1].stop, last + 2)
    entries = [records.get(position, b"") for position in range(first + 1, stop)]
    bases = bases_of(entries, first, records, chunks_at)
    return decoding.read_episode(episode_id, records.get(0, b""), entries, first, bases)


def bases_of(
    entries: Sequence[bytes], first: int, records: dict[int, bytes], chunks_at: Callable[[int], Sequence[Chunk]]
) -> dict[int, bytes]:
    """Return the later steps that the deltas in `entries` depend on. `chunks_at` loads any that `records` lacks."""
    bases: dict[int, bytes] = {}
    while missing := deltas.missing_bases(entries, first, bases):
        for number in missing:
            for chunk in () if number + 1 in records else chunks_at(number + 1):
                records |= chunk.records()
            bases[number] = records.get(number + 1, b"")
    return bases
