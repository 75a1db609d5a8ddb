import time

from sqlalchemy import update

from envhost_store.archive.tables import TRACES
from envhost_store.journal.standalone_traces import AFTER_ARCHIVING, PAGE_BYTES, STEP_SPAN, StoredTrace
from harness.made import episode, store


def trace(name, step, size=1):
    return StoredTrace(name, step * STEP_SPAN, name.encode() * size)


def test_traces_are_stored_once_in_their_order_and_go_with_their_episode(archive):
    (kept,) = store(archive, episode(at=time.time() - 100))
    episode_id, traces = kept.header.episode_id, archive.standalone_traces
    first, more = (
        [trace("z", 1), trace("y", 1, PAGE_BYTES), trace("x", 2)],
        [trace("w", 2), trace("v", AFTER_ARCHIVING, 7)],
    )
    traces.store({episode_id: first, "0" * 32: first})
    traces.store({episode_id: first + more})
    assert traces.page(episode_id, 0) == (first[:2], True)
    assert traces.page(episode_id, 2) == (first[2:] + more, False)
    assert traces.bytes_since_archiving(episode_id) == 7
    assert traces.episodes_with_traces([episode_id, "0" * 32]) == {episode_id}
    with archive.database.writing() as connection:
        connection.execute(update(TRACES).where(TRACES.c.digest == "w").values(data=b"spoilt"))
    assert [each.record for each in traces.page(episode_id, 2).traces] == [b"x", b"", b"v" * 7]
    assert archive.episodes.delete_ended_before(time.time(), 10) == 1
    assert traces.page(episode_id, 0) == ([], False)
