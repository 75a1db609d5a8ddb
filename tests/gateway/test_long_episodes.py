"""A conversation's steps are stored as deltas and its forks inherit them. Callers see neither."""

import json

import pytest

from envhost_store.history import History
from envhost_store.journal import Journal, layout
from harness.calls import Native, ok, outcome
from harness.conversation import CONVERSATION, speech
from harness.service import Service, eventually
from tests.archive.playing import archived, read


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("long"), [CONVERSATION]) as running:
        yield running


def talk(session, *topics):
    return session.steps(*({"say": speech(topic)} for topic in topics))


def conversation(service, turns, **reset):
    session = Native(service.http, "conversation", **reset)
    return session, [session.first, *talk(session, *range(1, turns + 1))]


def stored_bytes(service, result):
    with service.redis() as redis:
        return sum(map(len, redis.lrange(layout.episode_key(result["episode_id"]), 0, -1)))


def shown(steps):
    return [(step["step"], step["observation"], step["reward"]) for step in steps]


@pytest.mark.parametrize("show_all", [False, True])
@pytest.mark.slow
def test_the_stored_records_come_to_a_few_states_and_every_step_is_read_back(service, show_all):
    session, results = conversation(service, 200, options={"show_all": show_all})
    episode_id, last_record = session.first["episode_id"], 200 * 1000 * (1 + show_all)
    assert last_record < stored_bytes(service, results[-1]) < 3 * last_record
    for _ in ("in Redis", "in the archive"):
        assert shown(read(service, episode_id)["steps"][:201]) == shown(results)
        assert shown(read(service, episode_id, first=31, last=33)["steps"]) == shown(results[31:34])
        assert ok(session.step({"say": speech(77)}, step=77)) == results[77]
        session.step({"say": "", "goodbye": True})
        archived(service, episode_id)


def test_a_fork_stores_one_state_and_goes_on_as_its_parent_did(service):
    session, results = conversation(service, 200)
    for step in (200, 150):
        forks = session.forks(step=step, count=8)
        assert step * 1000 < stored_bytes(service, ok(forks[-1].latest())) < step * 1050
    assert [outcome(each) for each in talk(forks[0], *range(151, 201))] == list(map(outcome, results[151:]))


def test_forks_of_forks_are_whole_wherever_their_ancestors_are(service):
    parent, results = conversation(service, 90)
    [child] = parent.forks(step=80)
    childs_results = [*results[:81], *talk(child, *range(1000, 1030))]
    [late], [early] = child.forks(step=100), child.forks(step=70)
    wanted = {parent: results, child: childs_results}
    wanted |= {late: childs_results[:101] + talk(late, "late"), early: results[:71] + talk(early, "early")}
    ids = {session: steps[-1]["episode_id"] for session, steps in wanted.items()}
    for ending in (None, child, parent, late, early):
        if ending:
            wanted[ending] = [*wanted[ending], ok(ending.step({"say": "", "goodbye": True}))]
            archived(service, ids[ending])
        page = ok(service.http.get("/v1/episodes", params={"full": True, "parent": ids[child]}))["episodes"]
        assert [shown(each["steps"]) for each in page] == [shown(wanted[early]), shown(wanted[late])]
        for session, steps in wanted.items():
            assert shown(read(service, ids[session])["steps"]) == shown(steps)
        assert shown(read(service, ids[late], first=79, last=82)["steps"]) == shown(wanted[late][79:83])
        assert outcome(ok(late.step({"say": speech(5)}, step=5))) == outcome(results[5])
    job = ok(service.http.post(f"/v1/episodes/{ids[late]}/grades", json={"grader": "replay"}), 202)
    assert eventually(lambda: ok(service.http.get(f"/v1/jobs/{job['job_id']}"))["value"]) == 1


def test_a_short_history_is_copied_so_that_its_fork_needs_no_parent(service):
    parent, results = conversation(service, 5)
    [fork] = parent.forks()
    with service.redis() as redis:
        redis.delete(layout.episode_key(parent.first["episode_id"]))
    assert shown(read(service, ok(fork.latest())["episode_id"])["steps"]) == shown(results)


def test_retention_keeps_an_episode_until_no_fork_inherits_from_it(tmp_path):
    def is_kept(result):
        return service.http.get(f"/v1/episodes/{result['episode_id']}", params={"last": 0}).status_code == 200

    def end(session):
        """When an episode that ended later has been deleted, retention has looked at this one too."""
        ok(session.step({"say": "", "goodbye": True}))
        eventually(lambda: not redis.keys("*:outbox"))
        later = ok(Native(service.http, "conversation").step({"say": "", "goodbye": True}))
        eventually(lambda: not is_kept(later))

    with Service(tmp_path, [CONVERSATION], retention_days=1e-6) as service, service.redis() as redis:
        parent, results = conversation(service, 30)
        [child] = parent.forks()
        childs_results = [*results, *talk(child, "more")]
        [grandchild] = child.forks()
        last = ok(grandchild.latest())
        end(parent)
        end(child)
        assert shown(read(service, last["episode_id"])["steps"]) == shown(childs_results)
        end(grandchild)
        eventually(lambda: not any(map(is_kept, (results[0], childs_results[-1], last))))


async def test_a_long_chain_of_forks_is_walked_once_however_many_pages_are_read(service):
    session, results = conversation(service, 20)
    for number in range(30):
        session = session.forks()[0]
        results += talk(session, number)
    journal, reads = Journal(service.redis_url), []
    read_journal = journal.read
    journal.read = lambda *arguments: reads.append(arguments) or read_journal(*arguments)
    history = History(journal, archive=None)
    for number, result in enumerate(results):
        [step] = (await history.read(results[-1]["episode_id"], number, number)).steps
        assert json.loads(bytes(step.turn.observation)) == result["observation"]
    await journal.connection.close()
    assert len(reads) <= 30 + 2 * len(results)
