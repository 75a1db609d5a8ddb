import pytest

from envhost import protocol
from envhost.cache import BoundedCache
from envhost.server.queue import FairQueue, Job


def fill(queue, owner, weight=1):
    """Add the owner's jobs until it is refused, and return them."""
    jobs = []
    while queue.has_room(owner):
        jobs.append(Job(protocol.Call(len(jobs), b"", 1, owner), False, weight))
        queue.add(jobs[-1])
    return jobs


def test_a_lone_owner_gets_eight_ninths_and_a_newcomer_still_finds_room():
    queue = FairQueue(900)
    assert (len(fill(queue, "ann")), len(fill(queue, "bob"))) == (800, 89)


def test_owners_who_all_want_more_end_up_with_equal_shares():
    queue = FairQueue(900)
    fill(queue, "ann")
    for _ in range(5000):
        fill(queue, "bob"), fill(queue, "ann")
        queue.take(next(iter(queue.backlogs.values())).lines[None][0], 1)
    assert abs(queue.backlogs["ann"].weight - queue.backlogs["bob"].weight) <= 20


def test_large_jobs_fill_the_queue_and_a_batch_sooner():
    queue = FairQueue(900)
    jobs = fill(queue, "ann", weight=40)
    assert (len(jobs), queue.take(jobs[0], 256)) == (20, jobs[:2])
    assert (queue.take_all(), len(fill(queue, "ann"))) == (jobs[2:], 800)


@pytest.mark.parametrize("piece", [1, 3, 1000])
def test_frames_are_read_however_their_bytes_arrive(piece):
    payloads = [b"one", b"", b"x" * 300]
    stream, reader = b"".join(map(protocol.frame, payloads)), protocol.FrameReader(304)
    assert [each for at in range(0, len(stream), piece) for each in reader.feed(stream[at : at + piece])] == payloads
    with pytest.raises(ValueError, match="305 bytes is over the limit"):
        reader.feed((301).to_bytes(4))


def test_what_is_stored_again_outlives_what_is_not():
    recent = BoundedCache(10)
    for number in range(100):
        recent.put("in use", "kept")
        recent.put(number, "stored once")
    assert (recent.get("in use"), recent.get(99), recent.get(70)) == ("kept", "stored once", None)
