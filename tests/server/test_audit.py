import pytest

from harness.calls import ok
from harness.service import Service


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with Service(
        tmp_path_factory.mktemp("audit"), ["tests.server.broken.graders:BadlyGraded"], root_env="moody"
    ) as service:
        yield service.http


def test_validate_graders_reports_each_broken_grader(http):
    report = ok(http.post("/envs/moody/validate-graders"))
    results = {each["task_id"]: each for each in report["audit_results"]}
    assert (report["all_graders_valid"], report["total_graders_tested"], report["graders_passed"]) == (False, 5, 1)
    assert [task for task, each in results.items() if each["validation_status"] == "valid"] == ["sound"]
    assert (results["raising"]["call_status"], results["raising"]["error"]) == ("error", "KeyError: 'expected'")
    assert results["whole_number"]["output"] == {"type": "int", "value": 1, "is_float": False, "in_bounds": True}
    assert not results["too_high"]["output"]["in_bounds"]
    assert ok(http.get("/envs/moody/debug"))["graders"] == report["audit_results"]


def test_diagnostics_compare_the_registry_with_the_manifest(http):
    report = ok(http.get("/envs/moody/diagnostics"))
    statuses = {task["id"]: task["status"] for task in report["tasks"]}
    assert (report["all_valid"], report["total_tasks_expected"], report["total_tasks_loaded"]) == (False, 6, 1)
    assert [statuses[task] for task in ("sound", "raising", "ungraded")] == ["loaded", "partial", "error"]


def test_tasks_and_info_also_at_the_root(http):
    tasks = ok(http.get("/tasks"))
    assert (tasks["total_tasks"], tasks["tasks_with_graders"]) == (6, 5)
    assert ok(http.get("/info")) == {"name": "moody", "version": "1", "status": "healthy"}
    assert {"id": "ungraded", "has_grader": False} in ok(http.get("/metadata"))["tasks"]
