"""An episode's records as the archive keeps them: the journal's list, unchanged, in compressed pieces.

The header is at position 0, step N at N + 1, and a seal last. A chunk is a JSON array of consecutive records,
compressed with Zstandard. This is a released format.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import zstandard
from msgspec import Raw

from envhost_store import decoding, deltas
from envhost_store.records import Episode

_split_records = msgspec.json.Decoder(list[Raw]).decode


class Chunk(NamedTuple):
    start: int
    """The position of its first record."""
    stop: int
    """The position after its last."""
    data: bytes

    @property
    def size(self) -> int:
        """Its bytes before compression."""
        return zstandard.frame_content_size(self.data)

    def records(self) -> dict[int, bytes]:
        """Its records by position. Those of a damaged chunk are all empty."""
        positions = range(self.start, self.stop)
        try:
            return dict(zip(positions, map(bytes, _split_records(zstandard.decompress(self.data))), strict=True))
        except (ValueError, zstandard.ZstdError, MemoryError):
            return dict.fromkeys(positions, b"")


@dataclass(slots=True)
class Packed:
    """An ended episode, ready to be stored. `tail` has its header, last step and seal."""

    tail: Episode
    chunks: list[Chunk]


def unpack(
    episode_id: str, chunks: Sequence[Chunk], first: int, last: int | None, chunks_at: Callable[[int], Sequence[Chunk]]
) -> Episode:
    """Steps `first` to `last`, from the header's chunk and those that hold them, in order.

    A delta's base may be in a later chunk, which `chunks_at` finds by a record's position.
    """
    records = {position: record for chunk in chunks for position, record in chunk.records().items()}
    stop = chunks[-1].stop if last is None else min(chunks[-1].stop, last + 2)
    entries, bases = [records.get(position, b"") for position in range(first + 1, stop)], dict[int, bytes]()
    while missing := deltas.missing_bases(entries, first, bases):
        for number in missing:
            for chunk in () if number + 1 in records else chunks_at(number + 1):
                records |= chunk.records()
            bases[number] = records.get(number + 1, b"")
    return decoding.read_episode(episode_id, records.get(0, b""), entries, first, bases)
