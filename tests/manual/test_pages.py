"""The manual as a whole: its links, and that no example or limit goes untested."""

import importlib
import re
from pathlib import Path

import pytest

from harness.tools import ROOT
from tests.manual.blocks import PAGES, RUN, blocks_of, find

BACKUP = "deploy/test_compose_added.py::test_a_session_its_files_and_the_archive_outlive"
SPACE_LOADERS = "deploy/test_space.py::test_the_space_works_with_openenvs_three_loaders_and_its_validator"

READ_BY = {
    ("docs/guides/operating/space.md", "python", "from openenv import"): [SPACE_LOADERS],
    **dict.fromkeys(
        [("docs/guides/training/model-proxy.md", "toml"), ("docs/guides/training/model-proxy.md", "python")],
        ("proxy/test_recording.py::test_the_manuals_example",),
    ),
    **dict.fromkeys(
        [
            ("docs/guides/hosting/harbor.md", "sh", "envhost envs add ours --harbor tasks\n"),
            ("docs/guides/hosting/harbor.md", "python"),
        ],
        ("harbor/test_docker.py::test_the_manuals_example",),
    ),
    ("docs/guides/hosting/harbor.md", "sh", "envhost envs add ours --harbor tasks --data-dir"): [
        "harbor/test_docker.py::test_the_manuals_way_into_compose"
    ],
    ("docs/guides/training/adapters.md", "python", "factories = "): [
        "adapters/test_trl.py::test_a_row_chooses_its_environment_and_failures_stop_the_trainer"
    ],
    ("docs/guides/training/adapters.md", "python", "from envhost_agents.adapters.skyrl"): [
        "adapters/test_skyrl.py::test_the_manuals_example"
    ],
    ("docs/guides/training/adapters.md", "sh"): [
        "adapters/test_verifiers.py::test_the_manuals_command_gets_the_journals_rewards_through_a_kill"
    ],
    ("docs/guides/hosting/harbor.md", "toml"): [
        "harbor/test_importing.py::test_the_operator_is_told_what_may_not_work"
    ],
    ("docs/guides/operating/troubleshooting.md", "sh", "envhost doctor"): [
        "cli/test_doctor.py::test_the_manuals_example_finds_nothing_wrong_in_an_empty_folder_and_leaves_it_empty"
    ],
    ("docs/guides/operating/reverse-proxy.md", "nginx"): [
        "dashboard/test_prefix.py::test_every_page_and_link_stays_behind_the_prefix"
    ],
    ("docs/guides/operating/backup.md", "sh", "docker compose stop worker"): [BACKUP],
    ("docs/guides/operating/backup.md", "sh", "docker compose up --wait postgres"): [BACKUP],
    ("docs/guides/operating/kubernetes.md", "yaml", "components: [../infra/kubernetes/sandbox]"): [
        "deploy/test_kubernetes.py::test_the_sandbox_pods_are_confined_and_alone_in_a_namespace_that_admits_them"
    ],
    ("docs/guides/operating/kubernetes.md", "yaml", "components: [../infra/kubernetes/models]"): [
        "deploy/test_kubernetes.py::test_the_manuals_overlay_for_models_reaches_the_gateway_and_no_environment"
    ],
    ("docs/guides/operating/kubernetes.md", "yaml", "# my-envhost"): [
        "deploy/test_kubernetes.py::test_the_overlay_in_the_manual_renames_every_image_of_ours"
    ],
}
"""Blocks that a test in another folder reads from the page and runs."""

SAME_COMMANDS_IN = {
    ("docs/guides/operating/space.md", "python", "from openenv.core"): [SPACE_LOADERS],
    ("docs/guides/operating/compose.md", "sh", "docker compose up --wait  "): [
        "deploy/test_compose.py::test_health_is_200_when_up_returns_and_only_loopback_is_published",
        BACKUP,
    ],
    ("docs/guides/operating/compose.md", "sh", "docker compose up --wait --scale"): [
        "deploy/test_compose.py::test_replicas_and_workers_come_and_go_under_load"
    ],
    ("docs/guides/hosting/openenv-servers.md", "sh", "envhost envs add chess"): [
        "foreign/test_by_url.py::test_the_command_adds_lists_and_removes",
        "foreign/test_completing.py::test_the_commands_flags_complete_a_server",
        "foreign/test_by_image.py::test_eight_interleaved_episodes_share_a_bounded_pool_that_returns_to_none",
    ],
    ("docs/guides/hosting/openenv-servers.md", "toml", "[envs.chess]"): [
        "foreign/test_completing.py::test_the_file_completes_a_server_and_wins_over_its_flags"
    ],
    **dict.fromkeys(
        [("docs/guides/hosting/openenv-folders.md", "sh"), ("docs/guides/hosting/openenv-folders.md", "toml")],
        ("folders/test_hosting.py::test_servers_come_with_sessions_up_to_processes_and_go_after_them",),
    ),
    ("docs/guides/hosting/openenv-servers.md", "sh", "docker compose --profile launcher up"): [
        "foreign/test_by_image.py::test_compose_needs_its_launcher_profile_for_images"
    ],
}
"""Blocks whose commands a test runs with servers and images of its own."""

NOT_RUN = {
    ("docs/reference/commands.md", "console", "$ envhost "): "It is a usage line that Typer generates.",
    ("docs/guides/operating/kubernetes.md", "sh", "kubectl apply"): "It needs a live cluster.",
}

SIZES, UNDER_WAY = "gateway/test_limits.py::test_", "gateway/test_limits_under_way.py::test_"
REPLICA = "server/test_replica.py::test_"
FULL_QUEUE = f"{REPLICA}a_full_queue_refuses_at_once_and_keeps_room_for_another_owner"
LIMITS = {
    "A body": [f"{SIZES}the_size_of_a_body", f"{SIZES}the_size_of_a_message_on_a_socket"],
    "An action": [f"{SIZES}the_size_of_an_action"],
    "A reset's options": [f"{SIZES}the_size_of_options"],
    "Nesting": [f"{SIZES}the_depth_of_nesting", f"{SIZES}the_count_of_containers"],
    "Labels": [f"{SIZES}labels", f"{SIZES}the_characters_of_a_label"],
    "A session id": [f"{SIZES}the_length_and_the_characters_of_a_session_id"],
    "Graders": [f"{SIZES}graders_in_a_reset"],
    "A state": [f"{SIZES}the_size_of_a_state"],
    "An observation": [f"{SIZES}the_size_of_an_observation_with_its_metadata"],
    "A data set": ["datasets/test_dataset.py::test_the_size_of_a_row_and_the_count_of_rows"],
    "The reply that a verifier reads": [
        "datasets/test_verifiers.py::test_only_the_end_of_a_long_reply_is_read",
        "datasets/test_verifiers.py::test_numbers",
        "datasets/test_verifiers.py::test_expressions",
    ],
    "A Harbor task": ["harbor/test_reading.py::test_the_limits_of_a_task"],
    "An OpenEnv folder": [
        "folders/test_finding.py::test_the_size_of_a_folder",
        "folders/test_installing.py::test_the_time_that_an_installation_may_take",
        "folders/test_finding.py::test_the_time_that_an_app_may_take_to_start",
    ],
    "Entries in a response": ["datasets/test_hosting.py::test_a_long_list_of_tasks_comes_in_parts"],
    "A trace": ["traces/test_steps.py::test_a_context_of_256k_tokens_fits_and_a_trace_over_the_limit_is_refused"],
    "Traces that belong to no step": [
        "traces/test_steps.py::test_large_traces_are_read_in_pages_and_a_step_has_room_for_64_mib_of_them",
        "gateway/test_visitors.py::test_a_visitors_traces_may_be_as_large_as_an_action",
    ],
    "Reading traces": [
        "traces/test_library.py::test_reading_names_a_bad_reference_and_stays_within_its_limits",
        "traces/test_library.py::test_reading_holds_a_bounded_number_of_contexts",
    ],
    "Operations in a batch": [f"{SIZES}operations_in_a_batch"],
    "Brackets in a batch": ["gateway/test_batch.py::test_the_brackets_in_a_batch_with_an_operation_that_is_not_json"],
    "A search's text": ["statistics/test_limits.py::test_the_length_of_a_searchs_text"],
    "A search whose": ["statistics/test_limits.py::test_the_matches_and_the_time_of_a_search_that_is_counted"],
    "[Statistics]": [
        "statistics/test_limits.py::test_the_scenarios_the_options_and_the_time_of_statistics",
        "statistics/test_limits.py::test_the_names_of_reward_components",
    ],
    "Ended episodes that wait": ["statistics/test_limits.py::test_the_ended_episodes_that_wait_for_the_archive"],
    "A forfeit's cause": ["client/test_forfeit_and_previous.py::test_a_session_is_closed_as_a_forfeit_with_its_cause"],
    "A question or rubric": ["worker/test_scans.py::test_a_bad_question_is_refused_and_queues_nothing"],
    "Jobs that one request": ["worker/test_scans.py::test_one_request_queues_a_limited_number_and_the_next_goes_on"],
    "Forks": [f"{SIZES}forks_in_a_call"],
    "Data that one request copies": [f"{SIZES}what_one_call_copies_to_its_forks"],
    "Steps in an episode": [f"{SIZES}steps_in_an_episode"],
    "Time for a step": [
        "gateway/test_failures.py::test_a_slow_step_is_not_a_failed_one",
        "gateway/test_failures.py::test_a_failing_step_costs_only_that_step",
    ],
    "Recorded calls": [
        "calls/test_context.py::test_the_number_of_calls_in_a_step",
        "calls/test_context.py::test_the_size_of_a_request_and_of_a_step_s_results",
    ],
    "A response from a model": ["replies/test_reading.py::test_the_size_of_an_answer"],
    "A call through the": [
        "proxy/test_access.py::test_the_messages_and_the_choices_of_a_call",
        "proxy/test_access.py::test_the_size_of_a_reply",
        "proxy/test_access.py::test_the_size_of_a_stream",
    ],
    "Proxied calls in progress": [
        "proxy/test_access.py::test_calls_under_way_leave_room_for_another_key",
        "proxy/test_access.py::test_an_agent_that_stops_reading_is_cut_off",
    ],
    "`envhost.toml`": ["calls/test_config.py::test_the_size_of_the_file"],
    "Processes": [f"{REPLICA}computing_steps_take_one_core_each_and_their_deadline_begins_with_them", FULL_QUEUE],
    "Calls in a replica's queue": [FULL_QUEUE],
    "A sandbox's processes": [
        "sandbox/test_limits.py::test_processes_are_counted_for_each_sandbox",
        "sandbox/test_limits.py::test_the_disk_limit_is_for_the_whole_workspace_and_deleting_makes_room",
        "sandbox/test_limits.py::test_memory",
        "sandbox/test_limits.py::test_long_output_keeps_its_start_and_its_end",
        "sandbox/test_limits.py::test_open_files_and_terminals",
    ],
    "Paths and variables in a sandbox": [
        "sandbox/test_commands.py::test_odd_commands_are_observations_and_the_episode_goes_on"
    ],
    "A sandbox's `read`": [
        "sandbox/test_files.py::test_what_cannot_be_read",
        "sandbox/test_limits.py::test_the_count_of_paths_and_the_size_of_a_request",
    ],
    "Layers of a sandbox's image": ["sandbox/test_images.py::test_the_count_of_an_image_s_layers"],
    "Operations of a sandbox service": [
        "sandbox/test_limits.py::test_one_owner_fills_neither_the_service_nor_its_queue"
    ],
    "Request ids": [f"{SIZES}the_requests_that_a_session_remembers"],
    "Sockets": [f"{UNDER_WAY}sockets_and_operations_under_way"],
    "Operations in progress": [f"{UNDER_WAY}sockets_and_operations_under_way"],
    "Messages over": [
        f"{UNDER_WAY}large_messages_that_are_still_arriving",
        f"{UNDER_WAY}a_large_message_that_stops_arriving",
    ],
    "Messages in progress": [
        f"{UNDER_WAY}messages_under_way_on_the_batch_socket",
        f"{UNDER_WAY}messages_under_way_on_openenvs_socket",
    ],
    "Unsent responses": [f"{UNDER_WAY}a_reader_that_stops_is_not_read_from_and_loses_nothing"],
}
"""The tests of each row of docs/reference/limits.md, by how the row begins."""


def test_every_example_is_run_or_has_a_reason_not_to_be():
    for module in Path(__file__).parent.glob("test_*examples.py"):
        importlib.import_module(f"tests.manual.{module.stem}")
    listed = {block for key in (*READ_BY, *SAME_COMMANDS_IN, *NOT_RUN) for block in find(*key)}
    examples = [block for page in PAGES for block in blocks_of(page) if block.language != "text"]  # That is output.
    untested = [block for block in examples if block not in RUN | listed]
    assert untested == [], "give each to a test with `runs`, or list it in this file"


def test_every_limit_has_its_tests():
    rows = re.findall(r"^\| (?!What )(.+?) \|", (ROOT / "docs/reference/limits.md").read_text(), re.MULTILINE)
    assert sorted(next((key for key in LIMITS if row.startswith(key)), row) for row in rows) == sorted(LIMITS)


def test_the_tests_that_are_named_here_exist():
    named = {each for tests in (*READ_BY.values(), *SAME_COMMANDS_IN.values(), *LIMITS.values()) for each in tests}
    places = [each.split("::") for each in sorted(named)]
    assert [name for file, name in places if f"def {name}(" not in (ROOT / "tests" / file).read_text()] == []


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("envs/*/README.md"))]
)
def test_every_link_leads_somewhere(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        if not (target.exists() and anchor):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]

    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    assert [link for link in re.findall(r"\]\((?!https?:)([^)\s]+)", prose) if not leads_somewhere(link)] == []
