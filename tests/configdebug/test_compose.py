"""Compose's own rules and the forms that mean the same, with `docker-compose config` as the witness."""

import pytest

from envhost_configdebug.common.base import Sample
from envhost_configdebug.files.reading import read_untrusted
from tests.support.configdebug import FORMATS, findings, grade, programs, puzzle


def service(setting):
    setting, mark, later = setting.partition("---")
    return f"services:\n  web:\n    image: nginx\n    {setting}\n  db:\n    image: postgres\n{mark}{later}"


REFUSED = {
    'ports: ["80:abc"]': "invalid containerPort: abc",
    'ports: ["70000:80"]': "invalid hostPort",
    'ports: ["localhost:80:80"]': "invalid IP address",
    'ports: ["80:80-81"]': "invalid ranges",
    "ports: [{published: 80}]": "missing a target port",
    'volumes: ["./a::ro"]': "empty section",
    'volumes: ["./a:/b:ro:x"]': "too many colons",
    'volumes: ["data/x:/b"]': 'undefined volume "data/x"',
    "volumes: [{type: bind, target: /a}]": "Source must not be empty",
    "healthcheck: {test: [curl, x]}": "must start either by",
    'healthcheck: {interval: "30"}': "missing unit",
    "healthcheck: {retries: three}": "not a whole number",
    "mem_limit: 512Mi": "invalid suffix",
    "cpus: 500m": "not a number",
    "privileged: maybe": "invalid boolean",
    "group_add: [a, a]": "non-unique",
    "scale: -1": "greater than or equal to 0",
    'environment: ["A =b"]': "trailing space",
    'environment: ["A=${B:=x}"]': "invalid interpolation",
    "environment: {1: b}": "non-string key",
    "environment:": "must be of type",
    "extra_hosts: [db]": "missing IP",
    'command: "echo \'a"': "quote is not closed",
    "links: [cache]": 'undefined service "cache"',
    'network_mode: "service:vpn"': 'undefined service "vpn"',
    "extends: base": 'undefined service "base"',
    "secrets: [token]": 'undefined secret "token"',
    "depends_on: [web]": "dependency cycle",
    "networks: [default]\n    network_mode: host": "mutually exclusive",
    "container_name: web\n    scale: 2": "several replicas",
    "scale: 2\n    deploy: {replicas: 3}": "distinct values",
    "develop: {watch: [{path: ., action: sync}]}": "target is required",
    "enviroment: {A: b}": "'enviroment' is not allowed",
}
SILENT = {
    "restart: sometimes": "invalid restart policy",
    'volumes: ["./a:data"]': "must be absolute",
    "environment: {PYTHON: 3.10}": "read as the number 3.1",
}
ACCEPTED = [
    'ports: ["[::1]:80:80", "127.0.0.1::53/udp", "8000-8002:80", 22:22, "${PORT:-81}:81"]',
    'volumes: ["${DATA:-./data}:/data:ro,z", /cache]',
    'environment: ["A=$ 1 $$", "B=${B:-${C:-d}}", C, "D=${D:?is needed}"]',
    "healthcheck: {interval: 1m30s, test: [NONE]}",
    "restart: no",
    "mem_limit: 512MiB",
    "<<: &shared {restart: always}",
    "extends: db",
    "environment: [A=b, A=b]\n    ports: [80, 80]\n    build: {args: [A, A]}",
    "restart: always\n---\nservices: {web: {depends_on: [db, cache]}, cache: {image: redis}}",
    'volumes_from: ["container:other", "db:ro"]',
]
SAME = [
    (
        'ports: ["8080:80", 53:53/udp]',
        'ports: [53:53/udp, {target: 80, published: "8080", protocol: tcp, mode: ingress}]',
    ),
    ("environment: [A=1, B=true, C]", 'environment: {C: , B: "true", A: 1}'),
    ("depends_on: [db]", "depends_on: {db: {condition: service_started, required: true}}"),
    ("networks: [default]", "networks: {default: {}}"),
    ('volumes: ["./a:/b:ro"]', "volumes: [{type: bind, source: ./a, target: /b, read_only: true}]"),
    ("build: ./web", "build: {context: web, dockerfile: Dockerfile}"),
    ("command: serve --name 'a b'", 'command: [serve, --name, "a b"]'),
    ("healthcheck: {test: a || b, interval: 90s}", "healthcheck: {test: [CMD-SHELL, a || b], interval: 1m30s}"),
    ("mem_limit: 1g", "mem_limit: 1024M"),
    ("cpus: 0.5", 'cpus: "0.50"'),
    ("env_file: .env", "env_file: [{path: ./.env}]"),
    ("cap_add: [A, B]", "cap_add: [B, A]"),
    ("extra_hosts: [a=10.0.0.1]", "extra_hosts: {a: 10.0.0.1}"),
]
DIFFERENT = [
    ('ports: ["8080:80"]', 'ports: ["80:8080"]'),
    ('ports: ["8080:80"]', 'ports: ["127.0.0.1:8080:80"]'),
    ('volumes: ["./a:/b:ro"]', 'volumes: ["./a:/b"]'),
    ("environment: [A=]", "environment: [A]"),
    ("depends_on: [db]", "depends_on: {db: {condition: service_healthy}}"),
    ("command: [a, b]", "command: [b, a]"),
    ("command: []", "restart: always"),
    ("dns: [10.0.0.1, 10.0.0.2]", "dns: [10.0.0.2, 10.0.0.1]"),
]


def meaning(setting):
    reading = read_untrusted(FORMATS["compose"], service(setting))
    assert reading.findings == []
    return {path: fact.value for path, fact in reading.facts.items()}


@pytest.mark.parametrize(("setting", "cause"), [*REFUSED.items(), *SILENT.items()])
def test_a_fault_is_found_with_its_line_and_cause(setting, cause):
    first = findings("compose", service(setting))[0]
    assert (first.line, first.silent) == (4, setting in SILENT)
    assert cause in first.message


@pytest.mark.parametrize("setting", ACCEPTED)
def test_an_unusual_but_valid_setting_is_accepted(setting):
    assert findings("compose", service(setting)) == []


@pytest.mark.parametrize(("one", "other"), SAME)
def test_short_and_long_forms_mean_the_same(one, other):
    assert meaning(one) == meaning(other)


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_other_settings_mean_something_else(one, other):
    assert meaning(one) != meaning(other)


def test_several_documents_mean_what_they_do_when_merged():
    first = "services: {web: {image: a, command: [a, b], ports: [80], labels: {a: b}}}\n---\n"
    second = "services: {web: {image: b, command: [c], ports: [80, 81], labels: {c: d}}}\n"
    merged = "services: {web: {image: b, command: [c], ports: [80, 81], labels: {a: b, c: d}}}"
    task = puzzle("compose", config=first + second)
    assert grade(task, first + second) == grade(task, merged) == 0.99
    (finding,) = findings("compose", first + "services: {web: {labels: [c=d]}}")
    assert (finding.line, finding.message) == (3, "cannot merge labels: an earlier document has it in another form")


@pytest.mark.slow
def test_docker_compose_agrees_with_these_tables():
    settings = [*REFUSED, *SILENT, *ACCEPTED, *(long for _, long in SAME)]
    verdicts = FORMATS["compose"].judge([Sample(service(setting)) for setting in settings], programs("compose"))
    assert [setting for setting, verdict in zip(settings, verdicts, strict=True) if not verdict.accepted] == [*REFUSED]
