"""Environments that fail, processes that are killed, and gateways that compete."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.calls import Native, ok, outcome, refused
from harness.service import MOODY, Service, eventually, is_gone

PADDED = {"seed": 7, "options": {"padding": "x" * 2000}}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("failures"), [MOODY], step_deadline_s=1, outage_patience_s=30) as running:
        yield running


@pytest.fixture(scope="module")
def other(service):
    return service.second_gateway()[0]


@pytest.mark.parametrize(
    ("do", "status", "code"),
    [
        ("raise", 500, "environment_failed"),
        ("nan", 500, "environment_failed"),
        ("nan in the state", 500, "environment_failed"),
        ("nan in the metadata", 500, "environment_failed"),
        ("nan for an integer", 500, "environment_failed"),
        ("exit", 500, "environment_failed"),
        ("hang", 504, "environment_timeout"),
    ],
)
def test_a_failing_step_costs_only_that_step(service, do, status, code):
    sessions = [Native(service.http, **PADDED) for _ in range(9)]
    actions = [{"do": do} if number == 4 else {} for number in range(9)]
    ops = [
        {"op": "step", "session_id": each.id, "action": action} for each, action in zip(sessions, actions, strict=True)
    ]
    results = ok(service.http.post("/v1/batch", json={"ops": ops}))["results"]
    failed = results.pop(4)
    assert (list(failed), failed["error"]["code"]) == (["error"], code)
    assert [result["step"] for result in results] == [1] * 8
    if do != "hang":
        assert refused(sessions[4].step({"do": do}), status, code) == failed["error"]["message"]
    assert outcome(ok(sessions[4].step(step=1))) == outcome(results[0])


@pytest.mark.parametrize(("do", "code"), [("exit", "environment_failed"), ("hang", "environment_timeout")])
def test_a_step_is_not_blamed_for_a_later_one_in_its_batch(service, do, code):
    one, two, failed, three = Native(service.http, **PADDED).steps({}, {}, {"do": do}, {})
    assert (one["step"], two["step"], failed["error"]["code"], three["step"]) == (1, 2, code, 3)


def test_a_hung_process_is_killed_while_others_go_on(service):
    stuck, free = Native(service.http), Native(service.http)
    seen = set(service.processes("env"))
    with ThreadPoolExecutor() as threads:
        hung = threads.submit(stuck.step, {"do": "hang"})
        while not hung.done():
            ok(free.reset())
            ok(free.step())
            seen.update(service.processes("env"))
    refused(hung.result(), 504, "environment_timeout")
    eventually(lambda: sum(map(is_gone, seen)) == 1, what="the end of the process that the step hung")


def test_a_slow_step_is_not_a_failed_one(service):
    session = Native(service.http)
    assert [ok(session.step({"seconds": 0.3}))["step"], ok(session.step())["step"]] == [1, 2]


def test_one_step_sent_to_two_gateways_at_once_is_applied_once(service, other):
    here = Native(service.http)
    ways = [here, here.through(other)] * 2
    with ThreadPoolExecutor(4) as threads:
        for number in range(1, 21):
            replies = list(threads.map(lambda way, number=number: ok(way.step({"add": 2}, step=number)), ways))
            assert replies == [replies[0]] * 4
    assert ok(here.latest())["observation"]["total"] == 40
    refused(ways[1].step({"add": 3}, step=20), 409, "conflict")


def test_two_actions_under_one_number_have_one_winner(service, other):
    here = Native(service.http)
    ways = {1: here, 2: here.through(other)}
    with ThreadPoolExecutor(2) as threads:
        for number in range(1, 11):
            replies = threads.map(lambda add, number=number: ways[add].step({"add": add}, step=number), ways)
            assert sorted(reply.status_code for reply in replies) == [200, 409]


def test_unnumbered_steps_through_two_gateways_are_applied_one_after_another(service, other):
    here = Native(service.http)
    with ThreadPoolExecutor(6) as threads:
        responses = list(threads.map(lambda way: way.step(), [here, here.through(other)] * 20))
    totals = sorted(response.json()["observation"]["total"] for response in responses if response.status_code != 409)
    assert totals == list(range(1, ok(here.latest())["step"] + 1))
    assert len(totals) > 6


def test_a_retry_after_a_reset_does_not_land_in_the_new_episode(service, other):
    here = Native(service.http)
    fresh = ok(here.through(other).reset())
    refused(here.step(step=1, episode_id=here.first["episode_id"]), 409, "conflict")
    assert ok(here.latest()) == fresh


def test_a_stale_guess_is_never_an_answer(service, other):
    here = Native(service.http, options={"goal": 1})
    ok(here.step())
    ok(here.through(other).reset())
    assert ok(here.step())["step"] == 1
    here.through(other).close()
    refused(here.step({"do": "raise"}), 404, "not_found")


@pytest.mark.parametrize("victims", [["gateway"], ["env"], ["redis"], ["gateway", "env", "redis"], "everything"])
def test_after_kill_9_the_remaining_steps_equal_an_uninterrupted_run(service, victims):
    calm, troubled = Native(service.http, **PADDED), Native(service.http, **PADDED)
    expected = [outcome(ok(calm.step({"add": add}))) for add in range(1, 9)]
    before = [ok(troubled.step({"add": add}, step=add)) for add in range(1, 5)]
    if victims == "everything":
        service.kill_everything()
        service.start()
    else:
        service.kill(*victims)
        service.wait_until_healthy()
    played = [ok(troubled.step({"add": add}, step=add)) for add in range(1, 9)]
    assert played[:4] == before
    assert list(map(outcome, played)) == expected


def test_unnumbered_steps_are_applied_once_while_redis_is_killed(service):
    """Some commits are stored and not acknowledged. The gateway must know them by their token."""
    sessions = [Native(service.http) for _ in range(16)]
    ops = [{"op": "step", "session_id": each.id, "action": {}} for each in sessions] * 60
    with ThreadPoolExecutor() as threads:
        batch = threads.submit(service.http.post, "/v1/batch", json={"ops": ops})
        eventually(lambda: ok(sessions[0].latest())["step"])
        service.kill("redis")
    assert [result["step"] for result in ok(batch.result())["results"]] == [n // 16 + 1 for n in range(960)]


def test_an_episode_of_a_version_that_nobody_serves(tmp_path):
    with Service(tmp_path, [MOODY]) as service:
        session = Native(service.http)
        first = ok(session.step())
        service.stop()
        service.envs = [f"{MOODY}Two"]
        service.start()
        for response in (session.step(), session.fork()):
            assert "moody 1" in refused(response, 409, "version_gone")
        assert ok(session.step(step=1)) == ok(session.latest()) == first
        ok(session.reset())
        assert ok(session.step())["step"] == 1
