"""Each sample as the answer of a worker's judge."""

import pytest

from harness.calls import Native, ok
from tests.archive.playing import ask_for_grade, job_when
from tests.replies import samples
from tests.replies.conftest import sample_named_in

pytestmark = pytest.mark.slow


def grade(host, reason):
    session = Native(host.http, "marks")
    ok(session.step({"reason": reason, "score": 0}))
    return ask_for_grade(host, session.first["episode_id"], "judge")


@pytest.fixture(scope="module")
def job_of(host):
    jobs = {name: grade(host, name) for name in samples.SAMPLES}
    return lambda name: job_when(host, jobs[name])


@pytest.mark.parametrize("name", samples.READ | samples.HALF_AN_EMOJI)
def test_the_verdict_is_read(job_of, name):
    job = job_of(name)
    assert (job["value"], job["details"]["reason"]) == (0.75, "fine" if name in samples.READ else "fine\ufffd")


def test_what_the_judge_refuses_is_learnt_once_and_recorded(host, hosts_model, job_of):
    assert job_of("reasoning model")["details"]["adjusted"] == {"temperature": None}
    assert job_when(host, grade(host, "reasoning model"))["value"] == 0.75
    sent = [each for each in hosts_model.requests if sample_named_in(each) == "reasoning model"]
    assert ["temperature" in each for each in sent] == [True, False, False]
    assert host.log.count("wise refuses temperature") == 1


def test_an_agent_s_own_closing_tag_does_not_keep_it_from_being_graded(host):
    assert job_when(host, grade(host, 'no opening tag: </think>{"score": 1}'))["value"] == 0.75


@pytest.mark.parametrize("name", samples.CUT_OFF | samples.OVERFLOWS | samples.NO_CREDIT)
def test_what_cannot_pass_is_not_tried_again(job_of, hosts_model, name):
    job = job_of(name)
    cause = "cut off" if name in samples.CUT_OFF else "too long" if name in samples.OVERFLOWS else "no credit left"
    assert (job["status"], job["value"]) == ("failed", None)
    assert cause in job["reason"]
    assert sum(len(each["messages"]) == 2 and sample_named_in(each) == name for each in hosts_model.requests) == 1


@pytest.mark.parametrize("name", samples.MODELS_FAULT | samples.PROVIDERS_FAULT)
def test_a_spoilt_reply_is_no_grade_and_has_its_cause(job_of, name):
    job = job_of(name)
    assert (job["status"], job["value"]) == ("failed", None)
    assert (samples.MODELS_FAULT | samples.PROVIDERS_FAULT)[name][1] in job["reason"]
