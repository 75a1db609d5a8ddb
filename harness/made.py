"""Episodes made by hand, for tests and benchmarks that need no service."""

import secrets
import time

import zstandard
from msgspec import Raw

from envhost import wire
from envhost_store.archive.chunks import Chunk, Packed
from envhost_store.queries.totals import NO_TOTALS
from envhost_store.records import FORMAT, NULL, Episode, Header, Seal, StepRecord


def episode(steps=2, status="finished", score=1.0, at=None, **fields):
    at = at or time.time()
    episode_id = f"{int(at * 1000):011x}0{secrets.token_hex(10)}"
    usual = {"owner": "local", "session_id": "s", "env": "counter", "env_version": "1", "task": "count", "seed": 7}
    usual |= {"split": "train", "options": wire.EMPTY}
    header = Header(episode_id=episode_id, created_at=at, **(usual | fields))
    records = []
    for number in range(steps + 1):
        turn = wire.Turn(Raw(b'{"count":%d}' % number), Raw(b'{"count":%d,"text":"so far"}' % number))
        turn.reward = 1.0 if number else None
        records.append(StepRecord(FORMAT, "1", number, at, Raw(b'{"inc":1}') if number else NULL, turn))
    if status in ("abandoned", "lost"):
        return Episode(header, records, Seal(FORMAT, "1", at, status, "as asked"))
    turn.done, turn.truncated, turn.score, turn.success = True, status == "truncated", score, score == 1
    return Episode(header, records)


def packed(whole, per_chunk=100):
    records = [whole.header, *whole.steps, *([whole.seal] if whole.seal else [])]
    pieces = {start: records[start : start + per_chunk] for start in range(0, len(records), per_chunk)}
    chunks = [Chunk(start, start + len(some), zstandard.compress(wire.encode(some))) for start, some in pieces.items()]
    return Packed(whole, chunks, NO_TOTALS.plus(each for each in whole.steps if isinstance(each, StepRecord)))


def store(archive, *episodes):
    archive.episodes.store([packed(each) for each in episodes])
    return episodes
