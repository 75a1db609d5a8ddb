import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from envhost_store.archive.entries import Selection, summary_of
from envhost_store.archive.tables import CHUNKS, EPISODES, GRADES, LABELS
from envhost_store.records import Parent
from harness.made import episode, packed, store


def rows(archive):
    with archive.database.reading() as connection:
        return [
            connection.scalar(select(func.count()).select_from(each)) for each in (EPISODES, CHUNKS, LABELS, GRADES)
        ]


def test_every_range_of_steps_reads_as_in_the_journal(archive):
    for status, per_chunk in itertools.product(("finished", "abandoned"), (1, 3, 100)):
        whole = episode(5, status)
        archive.episodes.store([packed(whole, per_chunk)])
        for first, last in itertools.product(range(7), (*range(7), None)):
            part = archive.episodes.read(whole.header.episode_id, first, last)
            assert (part.header, part.first) == (whole.header, first)
            assert part.steps == whole.steps[first : None if last is None else last + 1]
            assert part.seal == (whole.seal if last in (None, 6) else None)
    assert archive.episodes.read("0" * 32) is None


def test_workers_that_store_the_same_episodes_store_each_once(archive):
    episodes = [episode(labels={"run": "a"}, graders=["replay"]) for _ in range(50)]

    def store_all(seed):
        shuffled = random.Random(seed).sample(episodes, len(episodes))
        archive.episodes.store([packed(each, per_chunk=4 + seed) for each in shuffled])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(store_all, range(4)))
    assert rows(archive) == [50, 50, 50, 50]


def test_a_batch_that_fails_leaves_nothing(archive):
    broken = packed(episode())
    broken.chunks[0] = broken.chunks[0]._replace(data=None)
    with pytest.raises(Exception, match="database failed"):
        archive.episodes.store([packed(episode()), broken])
    assert rows(archive) == [0, 0, 0, 0]


def test_sql_and_python_agree_on_every_filter(archive):
    rng, parent = random.Random(0), "f" * 32
    choices = {"owner": ["ann", "bob"], "env": ["a", "b"], "task": ["x", "y", None], "split": ["train", "test"]}
    choices |= {"env_version": ["1", "2"], "seed": [0, 2**53 - 1]}
    statuses = ["finished", "truncated", "abandoned", "lost"]
    episodes = [
        episode(
            1,
            rng.choice(statuses),
            rng.choice([0.0, 0.5, 1.0]),
            labels={name: rng.choice("12") for name in rng.sample("pq", rng.randint(0, 2))},
            parent=rng.choice([None, None, Parent(parent, 0)]),
            **{name: rng.choice(values) for name, values in choices.items()},
        )
        for _ in range(200)
    ]
    summaries = sorted(map(summary_of, store(archive, *episodes)), key=lambda each: each.episode_id, reverse=True)
    choices |= {
        "statuses": [("finished",), ("lost", "truncated")],
        "labels": [(("p", "1"),), (("p", "2"), ("q", "1"))],
        "min_score": [0.0, 0.5],
        "max_score": [0.0, 0.5],
        "forks": [False],
        "scored": [False, True],
        "id_part": [summaries[0].episode_id[:11], "a"],
        "parent": [parent, "e" * 32],
    }
    matches = 0
    for _ in range(80):
        selection = Selection(**{name: rng.choice(choices[name]) for name in rng.sample([*choices], rng.randint(0, 3))})
        found = []
        while page := archive.episodes.page(selection, found[-1].episode_id if found else None, 60):
            found += page
        assert found == list(filter(selection.admits, summaries)), selection
        matches += len(found)
    assert 1000 < matches < 80 * 200


def test_odd_text_stays_text(archive):
    label = ("a'b%", '"; DROP TABLE episodes; -- 😀')
    [odd] = store(archive, episode(task="nul\x00here", seed=2**53 - 1, labels=dict([label])))
    [found] = archive.episodes.page(Selection(labels=(label,)), None, 10)
    assert (found.labels, found.seed) == (dict([label]), 2**53 - 1)
    assert archive.episodes.read(found.episode_id).header == odd.header
    assert archive.episodes.page(Selection(labels=(("a'b%", "%"),)), None, 10) == []


def test_reading_many_stops_at_a_size(archive):
    ids = [each.header.episode_id for each in store(archive, *(episode(10) for _ in range(30)))]
    some = archive.episodes.read_some(["0" * 32, *ids], 5000)
    sizes = [each.size for each in some.values() if each]
    assert sum(sizes[:-1]) < 5000 <= sum(sizes)
    assert list(some) == ["0" * 32, *ids][: len(some)]
    assert [each and each.last for each in some.values()] == [None, *[10] * (len(some) - 1)]


def test_retention_deletes_all_of_an_old_episode_and_nothing_else(archive):
    now = time.time()
    long_one = episode(at=now - 1000)
    long_one.steps[-1].at = now
    old, waiting = (episode(at=now - 1000, labels={"a": "b"}, graders=["replay"]) for _ in range(2))
    store(archive, old, waiting, long_one, new := episode(labels={"a": "b"}))
    job = archive.grades.find(old.header.episode_id, "replay", "1")
    archive.grades.finish(archive.grades.begin(job.job_id, 60), 1.0, b"{}")
    assert archive.episodes.delete_ended_before(now - 100, 10) == 1
    kept = {each.episode_id for each in archive.episodes.page(Selection(), None, 10)}
    assert kept == {each.header.episode_id for each in (waiting, long_one, new)}
    assert rows(archive) == [3, 3, 2, 1]
