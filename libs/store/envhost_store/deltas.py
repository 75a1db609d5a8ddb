"""Stores a large step as its difference from a later step, so that an episode's size grows only with what changed.

The last step is always stored whole, so stepping, listing and forking from the last step decode no delta. When step N
is committed, step N - 1 becomes a delta against it. Every 16th step is instead stored against the next 16th step, every
256th against the next 256th, and so on. Decoding any step therefore needs at most 15 deltas of each stride.

A delta is a Zstandard frame, with a checksum, that uses the later step's stored bytes as its dictionary.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import zstandard

from envhost.wire import encode
from envhost_store.records import COMPACT_FORMAT, Delta, StepRecord

_STRIDE = 16
_SMALLEST_RECORD_BYTES = 2 << 10
_SMALLEST_EPISODE_BYTES = 256 << 10
_LARGEST_SHARE = 0.75
_START = b'["delta",'

_decode = msgspec.json.Decoder(Delta).decode


def is_worthwhile(number: int, record: StepRecord) -> bool:
    """Return whether to store earlier steps as deltas against this one.

    Small or ended episodes are not worth the CPU.
    """
    size = record.size - len(record.trace)  # A trace already contains only what is new.
    return size >= _SMALLEST_RECORD_BYTES and size * number >= _SMALLEST_EPISODE_BYTES and not record.turn.done


def steps_based_on(number: int) -> list[int]:
    """Return the numbers of the earlier steps that are stored as deltas against step `number`."""
    found, stride = [0] if number == 1 else [], 1
    while number % stride == 0 and number > stride:
        if (number - stride) % (stride * _STRIDE):
            found.append(number - stride)
        stride *= _STRIDE
    return found


def make(record: bytes, base: bytes, distance: int) -> bytes | None:
    """Return a delta that can replace a stored record, or None if it would save little space."""
    if len(record) < _SMALLEST_RECORD_BYTES or is_delta(record):
        return None
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1,
        window_log=(len(record) + len(base)).bit_length(),
        hash_log=max(10, len(base).bit_length() - 3),  # With a smaller table, Zstandard ignores the start of the base.
        min_match=7,
        write_checksum=True,
    )
    data = zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=parameters).compress(record)
    delta = encode(Delta(COMPACT_FORMAT, distance, data))
    return delta if len(delta) <= _LARGEST_SHARE * len(record) else None


def is_delta(stored: bytes) -> bool:
    return stored.startswith(_START)


def may_be_in(records: bytes) -> bool:
    return _START in records


def missing_bases(entries: Sequence[bytes], first: int, bases: Mapping[int, bytes]) -> set[int]:
    """Return the later steps that must be added to `bases` before `entries`, from step `first`, can be expanded."""
    records = {**dict(enumerate(entries, first)), **bases}
    return {number + delta.distance for number, delta in _deltas(records).items()} - records.keys()


def expand(records: Mapping[int, bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each step's number and whole record, latest first. A delta that cannot be expanded is yielded unchanged."""
    deltas, bases = _deltas(records), dict[int, bytes]()
    last_use = {number + deltas[number].distance: number for number in sorted(deltas, reverse=True)}
    for number in sorted(records, reverse=True):
        record = records[number]
        if delta := deltas.get(number):
            base = number + delta.distance
            with contextlib.suppress(KeyError, zstandard.ZstdError, MemoryError):
                record = zstandard.ZstdDecompressor(dict_data=_dictionary(bases[base])).decompress(delta.data)
            if last_use[base] == number:
                bases.pop(base, None)
        if number in last_use:
            bases[number] = record
        yield number, record


def _deltas(records: Mapping[int, bytes]) -> dict[int, Delta]:
    found = {}
    for number, stored in records.items():
        if is_delta(stored):
            with contextlib.suppress(ValueError):
                if (delta := _decode(stored)).format == COMPACT_FORMAT and delta.distance > 0:
                    found[number] = delta
    return found


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
