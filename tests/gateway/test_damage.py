"""A spoilt record costs its own episode, which is set aside as lost, and nothing else."""

import base64
import contextlib
import json
import sqlite3

import httpx
import pytest
import zstandard

from envhost_gateway.episodes.expiry import sweep
from envhost_store.journal import Journal, layout
from harness.calls import Native, new_id, ok, refused
from harness.conversation import CONVERSATION, speech
from harness.service import MOODY, Service, eventually
from tests.archive.playing import archived, listed, play, read

SPOILERS = {
    "a bracket": lambda record: b"#" + record[1:],
    "a zero": lambda record: record[:40] + b"\x00" + record[41:],
    "a format": lambda record: record.replace(b'"format":1', b'"format":3').replace(b'["step",1,', b'["step",3,'),
    "not UTF-8": lambda record: record.replace(b'"goal"', b'"g\xffal"').replace(b'"luck"', b'"l\xffck"'),
}
HEADER, MIDDLE, LAST = 0, 2, -1


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("damage"), [MOODY, CONVERSATION]) as running:
        yield running


def spoil(service, episode_id, position, spoiler=SPOILERS["a bracket"]):
    with service.redis() as redis:
        record = redis.lindex(layout.episode_key(episode_id), position)
        assert spoiler(record) != record
        redis.lset(layout.episode_key(episode_id), position, spoiler(record))
    return spoiler(record)


def statuses(service, **query):
    return {each["episode_id"]: each["status"] for each in listed(service, **query)}


def database(service):
    return contextlib.closing(sqlite3.connect(service.data_dir / "archive.sqlite", timeout=60, isolation_level=None))


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("position", [HEADER, MIDDLE, LAST])
def test_lists_go_on_and_the_session_can_begin_again(service, position, spoiler):
    healthy, spoilt = (play(service, {}, {}, {}, goal=9) for _ in range(2))
    original = spoil(service, spoilt.episode_id, position, SPOILERS[spoiler])
    found = statuses(service, full=True)
    assert (found[healthy.episode_id], found[spoilt.episode_id]) == ("live", "lost")
    assert "damaged" in refused(spoilt.step(), 409, "episode_lost")
    archived(service, spoilt.episode_id)
    episode = read(service, spoilt.episode_id)
    assert (episode["status"], episode["session_id"], "damaged" in episode["reason"]) == ("lost", spoilt.id, True)
    totals = [step["observation"].get("total") for step in episode["steps"]]
    assert totals == {HEADER: [0, 1, 2, 3], MIDDLE: [0, None, 2, 3], LAST: [0, 1, 2, None]}[position]
    with database(service) as sql:
        [(chunk,)] = sql.execute("SELECT data FROM chunks WHERE episode_id = ?", [spoilt.episode_id])
    assert base64.b64encode(original) in zstandard.decompress(chunk)
    assert any(spoilt.episode_id in line and "damaged" in line for line in service.log.splitlines())
    assert (ok(spoilt.reset())["step"], ok(spoilt.step())["step"], ok(healthy.step())["step"]) == (0, 1, 4)


def test_damage_far_into_an_episode_shows_in_the_status_of_the_reply_that_finds_it(service):
    session = play(service, *[{}] * 30, goal=99)
    spoil(service, session.episode_id, 25)
    episode = read(service, session.episode_id)
    assert (episode["status"], episode["reason"]) == ("lost", "the stored record of step 24 is damaged")
    assert [step["step"] for step in episode["steps"] if step["metadata"].get("damaged")] == [24]


@pytest.mark.parametrize("position", [HEADER, MIDDLE, LAST])
async def test_a_damaged_session_can_be_closed_and_expires(service, position):
    closed, expired = (play(service, {}, {}, {}, goal=9) for _ in range(2))
    for session in (closed, expired):
        spoil(service, session.episode_id, position)
    assert closed.close().status_code == 204
    journal = Journal(service.redis_url)
    await sweep(journal, 2**32)
    await journal.connection.close()
    archived(service, closed.episode_id, expired.episode_id)
    for session in (closed, expired):
        refused(session.latest(), 404, "not_found")
        assert read(service, session.episode_id)["status"] == "lost"


def test_the_overview_the_metrics_and_the_doctor_announce_it(service):
    def announced():
        [line] = [each for each in service.http.get("/metrics").text.splitlines() if each.startswith("envhost_damaged")]
        return float(line.split()[1])

    with service.redis() as redis:
        redis.delete(layout.DAMAGED_KEY)
    eventually(lambda: announced() == 0)
    spoil(service, play(service, {}, goal=9).episode_id, LAST)
    statuses(service)
    eventually(lambda: announced() == 1)
    [problem] = [each for each in ok(service.http.get("/v1/overview"))["problems"] if "damaged" in each["message"]]
    assert ("1 episode" in problem["message"], problem["filters"]) == (True, {"status": "lost"})
    checked = service.command("doctor")
    assert (checked.returncode, "have cost 1 of the episodes" in checked.stdout) == (1, True)


def test_a_record_of_a_newer_format_is_left_alone_and_hides_no_other(service):
    label = {"run": new_id()}
    ended, newer_ended = (play(service, {}, labels=label) for _ in range(2))
    archived(service, ended.episode_id, newer_ended.episode_id)
    live, newer = (play(service, {}, goal=9, labels=label) for _ in range(2))
    spoil(service, newer.episode_id, LAST, lambda record: record.replace(b'["step",1,', b'["step",10,'))
    with database(service) as sql:
        [(chunk,)] = sql.execute("SELECT data FROM chunks WHERE episode_id = ?", [newer_ended.episode_id])
        chunk = zstandard.compress(zstandard.decompress(chunk).replace(b'["step",1,', b'["step",10,'))
        sql.execute("UPDATE chunks SET data = ? WHERE episode_id = ?", [chunk, newer_ended.episode_id])
    query = {"label": f"run={label['run']}"}
    assert statuses(service, full=True, **query) == {live.episode_id: "live", ended.episode_id: "finished"}
    sessions = ok(service.http.get("/v1/sessions", params=query))["sessions"]
    assert {each["session_id"] for each in sessions} == {live.id, ended.id, newer_ended.id}
    assert "upgrade" in refused(service.http.get(f"/v1/episodes/{newer.episode_id}"), 503, "unavailable")
    spoil(service, newer.episode_id, LAST, lambda record: record.replace(b'["step",10,', b'["step",1,'))
    assert ok(newer.step())["step"] == 2


def test_a_header_that_names_another_session_is_damaged_too(service):
    session = play(service, {}, goal=9, session_id=f"a{new_id()}")
    spoil(service, session.episode_id, HEADER, lambda record: record.replace(b'"session_id":"a', b'"session_id":"b'))
    ok(session.latest())
    archived(service, session.episode_id)
    assert session.close().status_code == 204
    assert ok(service.http.post("/v1/sessions", json={"env": "moody", "session_id": session.id}), 201)["step"] == 0


def test_a_header_that_claims_to_inherit_steps_is_damaged_too(service):
    session = play(service, {}, goal=9)
    spoil(service, session.episode_id, HEADER, lambda record: record.replace(b'"inherited":0', b'"inherited":8'))
    assert statuses(service)[session.episode_id] == "lost"
    archived(service, session.episode_id)
    assert session.close().status_code == 204


@pytest.mark.parametrize("byte", [b"#", b"\xff"])
def test_a_session_that_names_no_episode_is_closed_and_hides_no_other(service, byte):
    healthy, spoilt = (play(service, {}, goal=9) for _ in range(2))
    with service.redis() as redis:
        key = layout.session_key(layout.session_name("local", spoilt.id))
        redis.hset(key, "episode", byte * 32)
        found = {each["session_id"] for each in ok(service.http.get("/v1/sessions?limit=1000"))["sessions"]}
        assert (healthy.id in found, spoilt.id in found, redis.exists(key)) == (True, False, 0)


@pytest.mark.parametrize("field", ["header", "last", "creation", "step"])
def test_damage_to_what_a_session_keeps_of_an_archived_episode_loses_nothing(service, field):
    session = play(service, {})
    archived(service, session.episode_id)
    with service.redis() as redis:
        key = layout.session_key(layout.session_name("local", session.id))
        redis.hset(key, field, b"#" + redis.hget(key, field)[1:])
    ok(session.latest())
    assert session.id in service.http.get("/v1/sessions?limit=1000").text
    assert read(service, session.episode_id)["status"] == "finished"
    assert ok(session.reset())["step"] == 0


def test_an_export_leaves_a_damaged_episode_out_and_says_so(service, tmp_path):
    labels = {"run": new_id()}
    whole, in_redis, in_sql = (play(service, {}, {}, goal=3, labels=labels) for _ in range(3))
    spoil(service, in_redis.episode_id, MIDDLE)
    for session in (whole, in_redis, in_sql):
        assert ok(session.step())["done"]
        archived(service, session.episode_id)
    with database(service) as sql:
        sql.execute("UPDATE chunks SET data = substr(data, 1, 50) WHERE episode_id = ?", [in_sql.episode_id])
    done = service.command("export", "--label", f"run={labels['run']}", "--out", tmp_path / "out.jsonl", check=True)
    assert [json.loads(line)["episode_id"] for line in (tmp_path / "out.jsonl").open()] == [whole.episode_id]
    assert in_sql.episode_id in done.stderr
    wanted = {whole.episode_id: "finished", in_redis.episode_id: "lost", in_sql.episode_id: "lost"}
    assert statuses(service, label=f"run={labels['run']}") == wanted


def test_a_damaged_episode_gets_no_grade_and_no_fork_of_a_missing_step(service):
    session = play(service, {}, {}, goal=3, graders=["replay"])
    spoil(service, session.episode_id, MIDDLE)
    ok(session.step())
    [grade] = eventually(lambda: [each for each in read(service, session.episode_id)["grades"] if each["reason"]])
    assert (grade["status"], grade["value"], "damaged" in grade["reason"]) == ("failed", None, True)
    refused(session.fork(step=1), 409, "episode_lost")
    assert ok(session.forks(step=0)[0].step())["step"] == 1


def test_damage_to_a_whole_record_costs_only_the_deltas_against_it(service):
    session = Native(service.http, "conversation")
    session.steps(*({"say": speech(number)} for number in range(40)))
    spoil(service, session.first["episode_id"], LAST)
    steps = read(service, session.first["episode_id"])["steps"]
    assert [step["step"] for step in steps if step["metadata"] == {"damaged": True}] == list(range(33, 41))


@pytest.mark.parametrize("harm", ["gone", "step", "header"])
def test_a_fork_goes_on_whatever_happens_to_the_steps_that_it_inherits(service, harm):
    parent = Native(service.http, "conversation")
    parent.steps(*({"say": speech(number)} for number in range(20)))
    parent_id, fork = parent.first["episode_id"], parent.forks()[0]
    if harm == "gone":
        with service.redis() as redis:
            redis.delete(layout.episode_key(parent_id))
    else:
        spoil(service, parent_id, HEADER if harm == "header" else MIDDLE)
    episode = read(service, ok(fork.latest())["episode_id"])
    missing = [step["step"] for step in episode["steps"] if step["metadata"].get("damaged")]
    assert (episode["status"], missing) == ("live", {"gone": list(range(20)), "step": [1], "header": []}[harm])
    assert bool(episode["reason"]) == bool(missing)
    assert statuses(service).get(parent_id) == (None if harm == "gone" else "lost")
    assert ok(fork.step({"say": "more"}))["step"] == 21


def test_a_visitor_is_not_shown_the_bytes_of_a_damaged_header(service):
    session = play(service, {}, goal=9)
    spoil(service, session.episode_id, HEADER)
    assert list(read(service, session.episode_id)["options"]) == ["damaged_header"]
    public, _ = service.second_gateway(access="public")
    with httpx.Client(base_url=public, trust_env=False, timeout=90) as visitor:
        spoil(service, episode_id := Native(visitor).first["episode_id"], HEADER)
        shown = ok(visitor.get(f"/v1/episodes/{episode_id}"))
    assert (shown["status"], shown["session_id"], shown["options"]) == ("lost", None, {})
