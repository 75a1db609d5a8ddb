"""infra/monitoring, and `/metrics`, against Prometheus's own `promtool`."""

import json
import re
import subprocess

import pytest
import yaml

from harness.tools import ROOT, system_program
from tests.dashboard.scraping import whole_metrics

pytestmark = pytest.mark.slow

FOLDER = ROOT / "infra" / "monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "grafana.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

WELL = {
    'up{job="envhost"}': "1",
    'envhost_store_up{store="redis"}': "1",
    'envhost_env_up{env="a"}': "1",
    "envhost_workers": "1",
    "envhost_redis_memory_bytes": "90",
    "envhost_redis_memory_limit_bytes": "0",
    'envhost_steps_total{env="a"}': "0+1000",
    'envhost_errors_total{env="a", code="invalid"}': "0+500",
    'envhost_errors_total{env="a", code="unavailable"}': "0+1",
    'envhost_step_seconds_bucket{env="a", le="1.0"}': "0+1000",
    'envhost_step_seconds_bucket{env="a", le="30.0"}': "0+1000",
    'envhost_step_seconds_bucket{env="a", le="+Inf"}': "0+1000",
    "envhost_archive_backlog_seconds": "1",
    'envhost_jobs{queue="grades", state="queued"}': "3",
    'envhost_runners{queue="grades"}': "4",
    'envhost_job_wait_seconds{queue="grades"}': "5",
    'envhost_jobs_failed_last_hour{queue="grades"}': "0",
    'envhost_replay_mismatches_last_day{env="a"}': "0",
    "envhost_damaged_episodes_last_day": "0",
}
CAUSES = {
    "EnvhostEpisodesDamaged": {"envhost_damaged_episodes_last_day": "1"},
    "EnvhostReplayMismatch": {'envhost_replay_mismatches_last_day{env="a"}': "1"},
    "EnvhostGatewayDown": {'up{job="envhost"}': "0"},
    "EnvhostStoreDown": {'envhost_store_up{store="redis"}': "0"},
    "EnvhostEnvironmentDown": {'envhost_env_up{env="a"}': "0"},
    "EnvhostNoWorker": {"envhost_workers": "0"},
    "EnvhostRedisNearlyFull": {"envhost_redis_memory_limit_bytes": "100"},
    "EnvhostStepsFailing": {'envhost_errors_total{env="a", code="unavailable"}': "0+20"},
    "EnvhostStepsSlow": {'envhost_step_seconds_bucket{env="a", le="1.0"}': "0+900"},
    "EnvhostArchiveBehind": {"envhost_archive_backlog_seconds": "90"},
    "EnvhostQueueUnserved": {'envhost_runners{queue="grades"}': "0"},
    "EnvhostGradesWaiting": {'envhost_job_wait_seconds{queue="grades"}': "900"},
    "EnvhostJobsFailed": {'envhost_jobs_failed_last_hour{queue="grades"}': "1"},
}


def promtool(*arguments, **options):
    command = [system_program("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_accepts_the_metrics_and_they_have_all_that_is_queried(service):
    metrics = whole_metrics(service)
    promtool("check", "metrics", input=metrics)
    queried = re.findall(r"(?:envhost|process)_\w+", " ".join([*QUERIES, *(rule["expr"] for rule in RULES)]))
    assert set(queried) <= set(re.findall(r"^\w+", metrics, re.MULTILINE))


def test_the_configuration_and_grafanas_queries_are_valid(tmp_path):
    promtool("check", "config", FOLDER / "prometheus.yml")
    rules = [{"record": f"q{n}", "expr": each.replace("$__rate_interval", "1m")} for n, each in enumerate(QUERIES)]
    (tmp_path / "queries.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yml")


def test_each_alert_fires_for_its_cause_and_for_no_other(tmp_path):
    def case(changes, *alerts):
        series = [{"series": name, "values": f"{values}x30"} for name, values in (WELL | changes).items()]
        samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
        firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m"}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [firing | {"exp_samples": samples}]}

    tests = [case({}), *(case(CAUSES[rule["alert"]], rule["alert"]) for rule in RULES)]
    (tmp_path / "tests.yml").write_text(yaml.safe_dump({"rule_files": [str(FOLDER / "alerts.yml")], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yml")
