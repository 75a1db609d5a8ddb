"""Deltas and the decoding of records, with no store."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from envhost import wire
from envhost_store import decoding, deltas
from envhost_store.archive.chunks import unpack
from envhost_store.records import Delta, Episode
from harness import made


def compacted(records):
    """The records as the journal holds them after each was committed in turn."""
    stored = list(records)
    for number, base in enumerate(records):
        for earlier in deltas.steps_based_on(number):
            stored[earlier] = deltas.make(stored[earlier], base, number - earlier) or stored[earlier]
    return stored


def edited(length, seed):
    """An episode whose state is edited at a random place in each step."""
    whole, rng = made.episode(length), random.Random(seed)
    text = rng.randbytes(1500).hex()
    for step in whole.steps:
        at = rng.randrange(len(text))
        text = text[:at] + rng.randbytes(rng.choice((0, 20, 20, 2000))).hex() + text[at + rng.randrange(40) :]
        step.turn.state = Raw(wire.encode(text[:6000]))
    return whole


def test_every_step_but_the_last_of_each_stride_has_one_base_and_a_short_chain():
    last = 10_000
    pairs = [(earlier, number) for number in range(1, last + 1) for earlier in deltas.steps_based_on(number)]
    base_of = dict(pairs)
    assert len(base_of) == len(pairs)
    assert set(range(last + 1)) - base_of.keys() == {4096 * 2, 256 * 39, last}
    hops = dict.fromkeys(range(last + 1), 0)
    for earlier in sorted(base_of, reverse=True):
        hops[earlier] = 1 + hops[base_of[earlier]]
    assert max(hops.values()) <= 15 * 4


@pytest.mark.parametrize("size", [2 << 10, (64 << 10) - 100, 1 << 20, 4 << 20])
def test_a_small_change_makes_a_small_delta_whatever_the_size_of_the_record(size):
    before = random.Random(0).randbytes(size // 2).hex().encode()
    after = b"new start" + before[: size // 2] + b"new middle" + before[size // 2 :]
    delta = deltas.make(before, after, 1)
    assert len(delta) < 200 + size / 1000
    assert dict(deltas.expand({5: delta, 6: after})) == {5: before, 6: after}


def test_a_record_that_shares_nothing_with_the_next_stays_whole():
    rng = random.Random(0)
    assert deltas.make(rng.randbytes(5000), rng.randbytes(5000), 1) is None


@given(st.integers(0, 70), st.integers(0, 3), st.integers(1, 30), st.data())
def test_any_range_is_read_back_from_chunks_of_any_length(length, seed, per_chunk, data):
    whole = edited(length, seed)
    stored = [Raw(each) for each in compacted([wire.encode(step) for step in whole.steps])]
    chunks = made.packed(Episode(whole.header, stored), per_chunk).chunks
    first = data.draw(st.integers(0, length))
    last = data.draw(st.integers(first, length))
    at_hand = [each for each in chunks if each.start == 0 or (each.stop > first + 1 and each.start <= last + 1)]

    def chunks_at(position):
        return [each for each in chunks if each.start <= position < each.stop]

    part = unpack(whole.header.episode_id, at_hand, first, last, chunks_at)
    wanted = whole.steps[first : last + 1]
    assert (part.first, part.damage) == (first, None)
    assert [(each.token, each.action, each.turn.observation) for each in part.steps] == [
        (each.token, each.action, each.turn.observation) for each in wanted
    ]
    assert (part.steps[0], part.steps[-1]) == (wanted[0], wanted[-1])
    assert part.has_all_states == (part.steps == wanted)


def test_a_spoilt_byte_in_a_delta_is_noticed_or_changes_nothing():
    whole = edited(1, 0)
    header, records = wire.encode(whole.header), compacted([wire.encode(step) for step in whole.steps])
    assert deltas.is_delta(records[0])
    for position in range(len(records[0])):
        for byte in b'\x00\xff"A1':
            spoilt = records[0][:position] + bytes([byte]) + records[0][position + 1 :]
            episode = decoding.read_episode(whole.header.episode_id, header, [spoilt, records[1]])
            assert episode.steps[1] == whole.steps[1]
            assert episode.steps[0] == whole.steps[0] or episode.damage == "the stored record of step 0 is damaged"


def test_a_delta_of_a_later_format_is_not_taken_for_damage():
    whole = made.episode(0)
    with pytest.raises(decoding.NewerFormat, match="format 10"):
        decoding.read_episode(whole.header.episode_id, wire.encode(whole.header), [wire.encode(Delta(10, 1, b""))])
