import json
import logging

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from envhost import logs
from envhost_gateway.monitoring.meters import LATENCY_BOUNDS_S, Meter
from envhost_gateway.monitoring.problems import find_problems
from envhost_gateway.monitoring.reports import Counts, MetricsReport, quantile
from envhost_gateway.monitoring.state import JournalState, ServiceState
from envhost_store.archive.entries import QueueCount
from envhost_store.workers import WorkerInfo
from harness.calls import Native, new_id, ok, refused
from harness.service import COUNTER, Service, eventually, kill
from tests.dashboard.scraping import whole_metrics
from tests.journal.servers import Servers


def scrape(service, url=""):
    return samples(service.http.get(f"{url}/metrics").text)


def samples(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_the_counts_match_the_steps_that_were_taken(service):
    before = samples(whole_metrics(service))
    session = Native(service.http, options={"goal": 7}, labels={"own": "label"})
    ok(session.step(step=1))
    ok(session.step(step=1))
    refused(session.step({"do": "raise"}), 500, "environment_failed")
    for _ in range(6):
        ok(session.step())
    refused(Native.of(service.http, "nobody").step(), 404, "not_found")
    assert service.http.post("/v1/sessions", json={"env": new_id()}).status_code == 404
    after = scrape(service)
    assert [key for key in after.keys() - before.keys() if key[0] != "envhost_step_seconds_bucket"] == []
    counters = (key for key in after if key[0].startswith("envhost") and key[0].endswith(("_total", "_count")))
    assert {key: after[key] - before[key] for key in counters if after[key] != before[key]} == {
        ("envhost_steps_total", "moody"): 7,
        ("envhost_step_seconds_count", "moody"): 7,
        ("envhost_episodes_begun_total", "moody"): 1,
        ("envhost_episodes_ended_total", "moody"): 1,
        ("envhost_errors_total", "environment_failed", "moody"): 1,
        ("envhost_errors_total", "not_found", ""): 1,
    }


def test_a_failed_step_is_logged_with_its_session(service):
    session = Native(service.http)
    refused(session.step({"do": "raise"}), 500, "environment_failed")
    [line] = [json.loads(line) for line in service.log.splitlines() if session.id in line]
    told = {
        "level": "warning",
        "part": "gateway",
        "session_id": session.id,
        "env": "moody",
        "code": "environment_failed",
    }
    assert line.items() >= told.items()
    assert "as asked" in line["reason"]


@pytest.fixture
def log_to(monkeypatch, capsys):
    def configure(form):
        monkeypatch.setenv("ENVHOST_LOG_FORMAT", form)
        monkeypatch.setattr(logging.root, "handlers", [])
        monkeypatch.setattr(logging.root, "level", logging.root.level)
        monkeypatch.setattr(logs, "_PACKAGES", ())
        logs.configure("test")

    return configure


def emit(at, **extra):
    logging.root.handle(logging.makeLogRecord({"msg": "said", "levelno": 30, "created": at, **extra}))


@pytest.mark.parametrize("form", ["json", "text"])
def test_a_field_cannot_forge_a_line_and_a_flood_is_counted(log_to, capsys, form):
    log_to(form)
    for _ in range(logs.MAX_LINES_PER_S + 7):
        emit(100, session_id="one\ntwo")
    emit(101)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == logs.MAX_LINES_PER_S + 1
    assert r'"one\ntwo"' in lines[0]
    assert lines[-1].endswith(('"dropped": 7}', "dropped=7"))


def test_an_unknown_log_format_is_named(log_to):
    with pytest.raises(SystemExit, match="ENVHOST_LOG_FORMAT must be one of json, text"):
        log_to("xml")


def test_quantiles_are_interpolated_within_their_bucket():
    meter = Meter()
    for seconds in (*[0.003] * 98, 0.7, 99):
        meter.record_step(seconds)
    assert quantile(meter.latencies, 0.49) == pytest.approx(0.00375)
    assert quantile(meter.latencies, 0.99) == pytest.approx(1.0)
    assert quantile(meter.latencies, 1) == LATENCY_BOUNDS_S[-1]
    assert quantile(Meter().latencies, 0.5) is None


JOURNAL = JournalState(sessions=1, backlog=9, backlog_age_s=1, memory_bytes=50, memory_limit_bytes=100, durable=True)
WELL = ServiceState(JOURNAL, [WorkerInfo({"grades": 1, "training": 0})], {"grades": QueueCount(queued=5, waited_s=3)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"journal": None, "workers": None}, "Redis does not answer."),
        ({"workers": None}, "The Redis of the queues does not answer."),
        ({"queues": None}, "The archive's database does not answer."),
        ({"workers": []}, "No worker is running."),
        ({"journal": replace(JOURNAL, memory_bytes=91)}, "Redis has used 91% of its memory."),
        ({"journal": replace(JOURNAL, backlog_age_s=75)}, "The archive is 75 s behind, by 9 episodes."),
        ({"journal": replace(JOURNAL, durable=False)}, "Redis can lose acknowledged steps."),
        ({"queues": {"training": QueueCount(queued=2)}}, "No worker can take the 2 queued training runs."),
        ({"queues": {"grades": QueueCount(queued=1, waited_s=900)}}, "A grading job has waited for 15 minutes."),
    ],
)
def test_each_trouble_has_its_words(change, message):
    assert [each.message for each in find_problems(replace(WELL, **change), [], [], {})] == [message]


def test_failures_and_other_gateways_troubles_count_and_refusals_do_not():
    minute = {"a": Counts([50], 0, {"invalid": 40}), "b": Counts([50], 0, {"environment_timeout": 2})}
    found = find_problems(WELL, [], [MetricsReport("x", 0, {}, []), MetricsReport("y", 0, {}, ["a"])], minute)
    assert [each.message for each in found] == [
        "1 of 2 gateways cannot reach the environment a.",
        "2 steps of b failed in the last minute.",
    ]


@pytest.mark.slow
def test_the_overview_covers_all_gateways_and_answers_without_redis(tmp_path):
    with Service(tmp_path, [COUNTER], log_level="info") as service:
        other, _ = service.second_gateway()
        session = Native(service.http, "counter")
        for url in ("", "", other, other, other):
            ok(session.through(url).step())

        def figures():
            now = ok(service.http.get("/v1/overview"))
            steps = sum(each["traffic"]["steps"] for each in now["intervals"] if each["traffic"])
            return (
                steps,
                now["gateways"],
                now["workers"],
                now["journal"] and now["journal"]["sessions"],
                now["problems"],
            )

        eventually(lambda: figures() == (5, 2, 1, 1, []))
        assert [scrape(service, url)["envhost_steps_total", "counter"] for url in ("", other)] == [2, 3]
        session.close()
        lines = [json.loads(line) for line in service.log.splitlines() if session.id in line]
        assert [line["message"] for line in lines] == ["an episode began", "a session was closed"]

        supervisor = service.processes()[0]
        supervisor.suspend()
        try:
            kill(service.processes("redis"))
            eventually(lambda: "Redis does not answer." in service.http.get("/v1/overview").text)
            assert scrape(service)["envhost_store_up", "redis"] == 0
        finally:
            supervisor.resume()


@pytest.mark.slow
def test_a_journal_on_a_cluster_is_counted_over_all_its_nodes(tmp_path):
    with Servers(tmp_path, clustered=True) as cluster, Service(tmp_path, [COUNTER], journal_url=cluster.url) as service:
        for _ in range(20):
            Native(service.http, "counter")
        eventually(lambda: scrape(service).get(("envhost_sessions",)) == 20)
        assert scrape(service)["envhost_redis_memory_bytes",] > 100_000
