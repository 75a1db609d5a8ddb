"""The three stores of a deployment, with episodes that are written as a gateway writes them."""

import asyncio
import secrets
import time

from msgspec import Raw
from msgspec.structs import replace

from envhost import wire
from envhost.shell.messages import ShellResult
from envhost_store.archive import AsyncArchive
from envhost_store.blobs import BlobMissing, BlobStore, layout, open_blobs
from envhost_store.blobs.snapshots import Snapshot, load_snapshot, save_snapshot
from envhost_store.journal import Journal
from envhost_store.journal import layout as keys
from envhost_store.records import COMPACT_FORMAT, FORMAT, NULL, Header, Parent, Receipt, StepRecord
from envhost_worker.archiver import Archiver
from envhost_worker.collector import Collector

GRACE_S = 3600


def shell_call(snapshot):
    return wire.CallRecord("shell", "run", secrets.token_hex(8), 0, Raw(wire.encode(ShellResult(snapshot))), 0.0)


def step(snapshot=None, copies=(), state=None, done=False):
    """`copies` are snapshots that only its calls name."""
    turn = wire.Turn(Raw(wire.encode(state)), wire.EMPTY, done=done, score=1.0 if done else None)
    turn.calls, turn.snapshot = tuple(map(shell_call, copies)), snapshot
    return StepRecord.of("1", secrets.randbits(48), time.time(), NULL, turn)


class WithClock:
    """A store's objects, with a clock that a test can move on, so that it need not sleep."""

    def __init__(self, objects):
        self.ahead_s = 0
        self._objects, self._ahead_when_written = objects, {}

    def __getattr__(self, name):
        return getattr(self._objects, name)

    def write(self, name, file):
        self._ahead_when_written[name] = self.ahead_s
        self._objects.write(name, file)

    def entries(self, prefix):
        for each in self._objects.entries(prefix):
            yield each._replace(written_at=each.written_at + self._ahead_when_written.get(each.name, 0))


class Deployment:
    def __init__(self, place, journal, database):
        self.place, self.journal_url, self.database_url = place, journal, database
        self.blobs = BlobStore(WithClock(open_blobs(place).objects))
        self.journal, self.archive = Journal(journal, 0.2), AsyncArchive(database)
        self.collector = Collector(self.blobs, self.journal, self.archive, GRACE_S)

    async def close(self):
        self.archive.close()
        await self.journal.connection.close()

    def wait(self, seconds=GRACE_S + 60):
        self.blobs.objects.ahead_s += seconds

    async def collect(self, passes=1):
        """Each pass comes a grace period after the last."""
        for _ in range(passes):
            self.wait()
            done = await self.collector.collect()
        return done

    def snapshot(self, **fields):
        """A new snapshot with a layer of its own."""
        return save_snapshot(self.blobs, Snapshot(layers=(self.blobs.put(secrets.token_bytes(8)),), **fields))

    def digests(self, prefix=layout.DATA):
        return {entry.name.split("/")[2][:64] for entry in self.blobs.objects.entries(prefix)}

    def needs_of(self, *digests):
        """Those snapshots and all that they name. Each is read, so a loss raises."""
        found = set(digests)
        for snapshot in (load_snapshot(self.blobs, each) for each in digests):
            layers = (*(snapshot.image or ()), *snapshot.layers)
            assert all(map(self.has, layers))
            found |= {*layers, *self.needs_of(*snapshot.keeps)}
        return found

    def has(self, digest):
        try:
            self.blobs.get(digest)
        except BlobMissing:
            return False
        return True

    async def play(self, first, *steps, shard=0):
        """Begin an episode, and return its header."""
        header = _header(shard)
        assert await self.journal.create(header, first, Receipt(FORMAT, "", 0, []))
        for number, record in enumerate(steps, 1):
            await self.append(header, number, record)
        return header

    async def append(self, header, number, record):
        stored = asyncio.get_running_loop().create_future()
        self.journal.append(header, number, record, stored.set_result)
        assert await stored is True

    async def fork(self, parent, number, record, inherit=False):
        """Unless it inherits, `record` must be the parent's step 0."""
        child = _header(keys.episode_shard(parent.episode_id), parent=Parent(parent.episode_id, number))
        child = replace(child, format=COMPACT_FORMAT, inherited=number) if inherit else child
        assert await self.journal.fork(parent, [child], [record], None, time.time())
        return child

    async def archive_all(self):
        await Archiver(self.journal, self.archive).drain()

    async def expire_all(self):
        """What retention does once every ended episode is old."""
        moment = time.time() + 0.01
        parents = await self.journal.begin_retention(moment)
        return await self.archive.run(lambda sql: sql.episodes.delete_ended_before(moment, 500, parents))


def _header(shard, **fields):
    ids = {"episode_id": keys.new_episode_id(shard), "session_id": keys.new_session_id("local", shard)}
    usual = {"owner": "local", "env": "files", "env_version": "1", "task": None, "split": "train", "seed": 0}
    return Header(created_at=time.time(), options=wire.EMPTY, **ids, **usual, **fields)
