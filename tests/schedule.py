"""Which tests share one of pytest-xdist's workers, and which start first.

A worker takes a group at a time. A group is one file, unless its files share something that is costly to start.
"""

import pytest

GROUPS = {
    "notebook": ("training/test_notebook.py",),  # It loads torch in a process of its own.
    "torch": (
        "training/",
        "exports/test_trl.py",
        "adapters/",
        "manual/test_training_examples.py",
        "dashboard/test_run_jobs.py",
        "compatibility/test_surface.py::test_the_name_that_needs_torch",
    ),
    "full_service": (
        "compatibility/",
        "dashboard/test_playground.py",
        "evaluation/test_command.py::test_a_real_model",
        "gateway/test_environments.py",
        "mcp/test_clients.py",
    ),
    "graded": ("worker/test_commands.py", "worker/test_jobs.py", "worker/test_judge.py"),
    "foreign": ("foreign/test_by_url.py", "foreign/test_completing.py", "foreign/test_same_game.py"),
    "manual": ("manual/",),
    "evaluation": ("evaluation/",),
    "replies": ("replies/",),
    "archive": ("archive/",),
    "statistics": ("statistics/",),
    "proxy": ("proxy/",),
    "blobs": ("blobs/",),
    "tools": ("tools/",),
    "sandbox": ("sandbox/",),
    "datasets": ("datasets/",),
    "reasoning_gym": ("reasoning_gym/",),
}
"""A test belongs to the first group that has the beginning of its id."""

LONGEST = (
    "torch",
    "folders/test_training.py",
    "server/test_replica.py",
    "gateway/test_failures.py",
    "cli/test_install.py",
    "cli/test_damage.py",
    "cli/test_stores.py",
    "client/test_outages.py",
    "full_service",
    "graded",
    "cli/test_up.py",
    "dashboard/test_pages.py",
    "configdebug/test_expert.py",
    "sandbox",
    "shell/test_hosted.py",
    "calls/test_hosted.py",
    "calls/test_desk.py",
    "chaos/test_chaos.py",
    "evaluation",
    "notebook",
    "worker/test_recovery.py",
    "worker/test_replays.py",
    "manual",
    "foreign",
    "foreign/test_guards.py",
    "gateway/test_full_redis.py",
    "gateway/test_limits.py",
    "gateway/test_model.py",
    "journal/test_cluster.py",
    "scaffold/test_new.py",
)
"""The groups that start first, so that no worker is left alone with a long one at the end."""


def group_of(item):
    test = item.nodeid.removeprefix("tests/")
    group = next((name for name, beginnings in GROUPS.items() if test.startswith(beginnings)), test.partition("::")[0])
    needs_no_torch = group == "torch" and not item.get_closest_marker("slow")
    return "full_service" if needs_no_torch and "full_service" in item.fixturenames else group


def arrange(items):
    """Marks each test with its group, and puts the longest groups first. A file's own order stays."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    places = {name: place for place, name in enumerate(dict.fromkeys([*LONGEST, *map(group_of, items)]))}
    items.sort(key=lambda item: places[group_of(item)])
