"""What is particular to Compose files at the `expert` level."""

import re

import pytest

from envhost_configdebug.files.reading import MeteredReader, read
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.formats import expert_format
from envhost_configdebug.formats.compose.expert import needs
from tests.configdebug.checked_formats import (
    error_of,
    messages_after_odd_attempts,
    mistakes_unlike_their_kind,
    paid,
    with_fault,
)

FILE = """\
services:
  api:
    image: shop/api
    command: api --port 8100
    environment:
      DB_URL: postgres://shop@db.internal:5432/orders
      DB_PASSWORD_FILE: /run/secrets/db
    secrets: [db, signing]
    ports: ["80:8100"]
    networks: [edge, data]
    depends_on:
      db: {condition: service_healthy}
    stop_grace_period: 2m30s
  db:
    image: postgres:17
    environment: [POSTGRES_USER=shop, POSTGRES_DB=orders, POSTGRES_PASSWORD_FILE=/run/secrets/db]
    secrets: [db]
    ports: ["127.0.0.1:15432:5432"]
    volumes: ["rows:/var/lib/postgresql/data"]
    networks:
      data: {aliases: [db.internal]}
    healthcheck:
      test: pg_isready -U $$POSTGRES_USER
networks: {edge: {}, data: {}}
volumes:
  rows: {external: true, name: shop_rows}
secrets: {db: {file: ./db.txt}, signing: {file: ./signing.txt}}
"""
FORMAT = expert_format("compose").with_requirements(
    {
        needs.PUBLIC_PORT.format("api"): "80",
        needs.PRIVATE_PORT.format("db"): "15432",
        needs.ONLY_NETWORK.format("db"): "data",
        needs.GRACE.format("api"): "150",
        needs.START_ORDER: "each service that it connects to is healthy",
    }
)


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("internal:5432", "internal:15432", "api-1  | dial tcp db.internal:15432: connect: connection refused"),
        ("[edge, data]", "[edge]", "api-1  | dial tcp: lookup db.internal on 127.0.0.11:53: no such host"),
        ("80:8100", "8100:80", "curl: (7) Failed to connect to api through the host's published port"),
        ("127.0.0.1:", "", "port scan from another machine: 15432/tcp open"),
        ("[db, signing]", "[signing]", "api-1  | open /run/secrets/db: no such file or directory"),
        ("postgresql/data", "pgsql/data", "db-1  | started with no data after its container was replaced"),
        ("2m30s", "1m50s", "api-1 exited with code 137 when it was stopped, in the middle of its work"),
        ("$$", "$", 'db: The "POSTGRES_USER" variable is not set. Defaulting to a blank string.'),
        ('"rows:', '"shop_rows:', 'service "db" refers to undefined volume shop_rows: invalid compose project'),
        (
            "db: {condition",
            "db.internal: {condition",
            'service "api" depends on undefined service "db.internal": invalid compose project',
        ),
    ],
)
def test_a_fault_shows_its_symptom_and_is_mended_from_the_file_and_the_requirements(right, wrong, error):
    broken = FILE.replace(right, wrong)
    assert error_of(FORMAT, broken) == error
    repaired = repair_steps(MeteredReader(FORMAT), read(FORMAT, broken), {})[-1]
    assert repaired.findings == []
    assert repaired.facts == read(FORMAT, FILE).facts


def test_a_workaround_hides_the_fault_that_it_was_made_for():
    task = with_fault(FORMAT, FILE, "host-network-workaround")
    assert "mutually exclusive `network_mode` and `networks`" in error_of(FORMAT, task.broken.text)
    half = task.broken.text.replace("    network_mode: host\n", "")
    assert "no such host" in error_of(FORMAT, half)
    assert paid(task, half) == 0.01


@pytest.mark.parametrize(
    ("kind", "original", "other", "expected"),
    [
        ("variable-read-on-host", "$$POSTGRES_USER", "$${POSTGRES_USER}", 0.99),
        ("variable-read-on-host", "$$POSTGRES_USER", "shop", 0.99),
        ("variable-read-on-host", "$$POSTGRES_USER", "${POSTGRES_USER}", 0.01),
        ("short-grace-period", "2m30s", "150s", 0.99),
        ("volume-name-for-key", r"\brows:", "shop_rows:", 0.99),
        ("volume-name-for-key", r"(?s)\brows:(.*)rows: (.*), name: shop_rows", r"shop_rows:\1shop_rows: \2", 0.99),
        ("wrong-port-in-url", "internal:5432", "internal", 0.99),
        ("wrong-port-in-url", "internal:5432", "internal:5433", 0.01),
        ("wrong-published-port", '"80:8100"', "{target: 8100, published: 80}", 0.99),
        ("private-port-open", '"127.0.0.1:15432:5432"', "{target: 5432, published: 15432, host_ip: 127.0.0.1}", 0.99),
        ("no-shared-network", r"\[edge, data\]", "{data: null, edge: {}}", 0.99),
        ("secret-not-granted", r"\[db, signing\]", "[signing, {source: db, target: db}]", 0.99),
        ("mount-misses-path", "postgresql/data", "postgresql/data/", 0.99),
    ],
)
def test_other_repairs_are_paid_if_they_are_right(kind, original, other, expected):
    repaired = re.sub(original.replace("$", r"\$"), other, FILE)
    assert repaired != FILE
    assert paid(with_fault(FORMAT, FILE, kind), repaired) == expected


def test_a_service_with_a_rule_of_its_own_must_not_wait_for_health():
    format = FORMAT.with_requirements({**FORMAT.requirements, needs.EARLY_START.format("api"): "db has started"})
    assert error_of(format, FILE) == "Container api-1  Created, and still waiting although db-1 is running"
    task = with_fault(format, FILE.replace("service_healthy", "service_started"), "wrong-condition")
    assert task.broken.text == FILE
    assert paid(task, FILE.replace("db: {condition: service_healthy}", "- db")) == 0.99


@pytest.mark.parametrize("kind", ["alias-for-service", "host-network-workaround"])
def test_no_fault_that_compose_must_refuse_is_put_in_a_service_that_is_switched_off(kind):
    text = FILE.replace("    stop_grace", "    profiles: [tools]\n    stop_grace")
    format = FORMAT.with_requirements({**FORMAT.requirements, needs.ON_REQUEST.format("api"): "tools"})
    assert error_of(format, text) == ""
    assert with_fault(FORMAT, FILE, kind)
    assert not with_fault(format, text, kind)


def test_a_users_file_is_told_which_side_of_a_mismatch_stands():
    task = with_fault(expert_format("compose"), FILE, "wrong-port-in-url")
    subject = "if a URL disagreed with the port that its service listens on, the one to correct"
    assert task.hints == {subject: "the first"}


@pytest.mark.slow
def test_every_mistake_is_found_and_is_silent_exactly_if_its_kind_is():
    assert mistakes_unlike_their_kind("compose", range(4)) == set()


def test_odd_attempts_raise_nothing_and_get_no_suggestion():
    messages = messages_after_odd_attempts("compose", range(10))
    assert len(messages) > 100
    assert [each for each in messages if re.search("use one of", each)] == []
