"""What can be read in a user's broken file must survive its repair, and an honest repair is still paid."""

import re

import pytest

from harness.tools import outside_data
from tests.support.configdebug import FORMATS, each_format, findings, generated, injected, puzzle
from tests.support.configdebug_answers import paid

SERVICE = "services:\n  web:\n    image: shop/web:2\n{}  db:\n    image: postgres:16\n".format
WORKFLOW = "{}\njobs:\n  build:\n    runs-on: ubuntu-latest\n    steps:\n      - run: make\n".format
SITE = "server {{\n    listen 8080;\n{}}}\n".format
POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - name: a\n    image: b\n{}".format
FILTERS = "on:\n  push:\n    {0}: ['src/**']\n    {0}-ignore: ['src/docs/**']".format
# A broken file, a part of it, that part repaired, and that part changed so that the file is valid but says less.
CASES = {
    "an exclusion of paths": (
        "github-actions",
        WORKFLOW(FILTERS("paths")),
        "']\n    paths-ignore: ['src/docs",
        "', '!src/docs",
        "",
    ),
    "an exclusion made an inclusion": (
        "github-actions",
        WORKFLOW(FILTERS("branches")),
        "]\n    branches-ignore: ['",
        ", '!",
        ", '",
    ),
    "an event that slipped out": (
        "github-actions",
        WORKFLOW("on:\n  push:\nworkflow_dispatch:"),
        "workflow_dispatch:",
        "  workflow_dispatch:",
        "",
    ),
    "items that read as aliases": (
        "yaml",
        "keep: [a, *.log, *.tmp]\nsize: 2\n",
        ", *.log, *.tmp",
        ", '*.log', '*.tmp'",
        "",
    ),
    "their stars": ("yaml", "keep: [a, *_old]\nsize: 2\n", "*_old", "'*_old'", "_old"),
    "variables written as mappings": (
        "compose",
        SERVICE("    environment:\n      - ZONE: north\n"),
        ": north",
        "=north",
        "=pear",
    ),
    "a name in place of a list": (
        "compose",
        SERVICE("    depends_on: db\n"),
        "    depends_on: db\n",
        "    depends_on: [db]\n",
        "",
    ),
    "one of two equal words": (
        "compose",
        SERVICE("    environment:\n      - URL: db://db\n"),
        ": db://db",
        "=db://db",
        "=db://pear",
    ),
    "the sound half of a port": ("compose", SERVICE("    ports: ['5390;80']\n"), "5390;", "5390:", "7777:"),
    "the amount before a wrong unit": ("compose", SERVICE("    stop_grace_period: 10sec\n"), "10sec", "10s", "47s"),
    "an amount with no unit": ("compose", SERVICE("    stop_grace_period: 10\n"), "10", "10s", "47s"),
    "a value hidden by a variable": ("compose", SERVICE("    restart: allways\n"), "allways", "always", "allways${X}"),
    "a value made a default": ("compose", SERVICE("    restart: allways\n"), "allways", "always", "${X:-allways}"),
    "a directive made a variable": ("nginx", SITE("    gzip true;\n"), "gzip true", "gzip on", "set $gzip true"),
    "a directive made a string": ("nginx", SITE("    roott /srv;\n"), "roott /srv", "root /srv", 'set $a "roott /srv"'),
    "an instruction made a command": ("dockerfile", "FROM a\nEXOPSE 80\n", "EXOPSE", "EXPOSE", "RUN echo EXOPSE"),
    "a command with no instruction": ("dockerfile", "FROM a\nEXPOSE 80\nnpm ci\n", "npm ci", "RUN npm ci", ""),
    "an amount in another unit": ("compose", SERVICE("    stop_grace_period: 1 minute\n"), "1 minute", "60s", "47s"),
    "the value of a misspelt key": (
        "compose",
        SERVICE("    hostnam: front\n"),
        "hostnam: front",
        "hostname: front",
        "hostname: pear",
    ),
    "a service that slipped out": (
        "compose",
        SERVICE("") + "cache:\n  image: redis\n",
        "cache:\n  image: redis\n",
        "  cache:\n    image: redis\n",
        "",
    ),
    "the header above a syntax fault": (
        "compose",
        SERVICE("").replace("image: shop", "image shop"),
        "web:\n    image ",
        "web:\n    image: ",
        "pear:\n    image: ",
    ),
    "a value in single quotes": ("json", '{\n"tags": [\'red\', "red-wine"]\n}', "'red'", '"red"', '"pear"'),
    "a number in another notation": ("json", '{\n"size": 1_000,\n"b": 1\n}', "1_000", "1000", "7"),
    "a command with a wrong flag": (
        "dockerfile",
        "FROM alpine\nCOPY --chwon=app src /srv\n",
        "chwon=app src",
        "chown=app src",
        "chown=app pear",
    ),
    "a header with a colon": (
        "nginx",
        SITE("    add_header Vary: Origin;\n"),
        "Vary: Origin",
        "Vary Origin",
        "Vary pear",
    ),
    "a directive with no semicolon": (
        "nginx",
        SITE("    root /srv/shop\n    gzip on;\n"),
        "/srv/shop",
        "/srv/shop;",
        "/pear;",
    ),
    "a quoted number": ("kubernetes", POD("    ports:\n    - containerPort: '8080'\n"), "'8080'", "8080", "7777"),
    "a choice that becomes the default": (
        "kubernetes",
        POD("    ports:\n    - containerPort: 80\n      protocol: HTTP\n"),
        "HTTP",
        "TCP",
        "null",
    ),
}
# The same, where the faulty value cannot be read and so is free.
UNKNOWN_VALUES = [
    ("compose", SERVICE("    restart: true\n"), "true", "unless-stopped"),
    ("compose", SERVICE("    ports: ['80800:80']\n"), "80800", "8080"),
    ("compose", SERVICE("    depends_on: [database]\n"), "database", "db"),
    ("compose", SERVICE("    memory: 512m\n"), "memory", "mem_limit"),
    ("github-actions", WORKFLOW("on: commit"), "commit", "push"),
    ("github-actions", WORKFLOW("on:\n  schedule:\n    - cron: '@daily'"), "@daily", "0 0 * * *"),
    (
        "nginx",
        SITE("    proxy_pass http://127.0.0.1:81;\n"),
        "proxy_pass http://127.0.0.1:81;",
        "location / { proxy_pass http://127.0.0.1:81; }",
    ),
    ("nginx", SITE("    client_max_body_size unlimited;\n"), "unlimited", "0"),
    ("nginx", SITE("    redirect 301 /new;\n"), "redirect", "return"),
    ("dockerfile", "FROM alpine\nRUN true\nCD /srv\nRUN make\n", "CD", "WORKDIR"),
    ("yaml", "a: &base\n  b: 1\nc: *defaults\n", "defaults", "base"),
]


@pytest.mark.parametrize("name", CASES)
def test_a_repair_is_paid_and_the_loss_of_what_was_legible_is_not(name):
    file_type, broken, part, repaired, damaged = CASES[name]
    task = puzzle(file_type, broken_config=broken)
    assert findings(file_type, broken.replace(part, damaged)) == []
    assert paid(task, broken.replace(part, repaired)) == 0.99
    assert paid(task, broken.replace(part, damaged)) < 0.5


@pytest.mark.parametrize(("file_type", "broken", "part", "repaired"), UNKNOWN_VALUES)
def test_what_could_not_be_read_may_be_replaced(file_type, broken, part, repaired):
    assert paid(puzzle(file_type, broken_config=broken), broken.replace(part, repaired)) == 0.99


def test_a_new_word_in_one_repair_does_not_spoil_another():
    broken = SERVICE("    ports: ['8080:eighty']\n").replace("    image: postgres:16\n", "    user: clerk\n")
    repaired = broken.replace("eighty", "80").replace("clerk\n", "clerk\n    image: postgres\n")
    assert paid(puzzle("compose", broken_config=broken), repaired) == 0.99


def test_a_deleted_edge_of_a_cycle_does_not_spoil_another_repair_with_the_same_word():
    broken = SERVICE("    depends_on: [db]\n    volumes: [./web/files:srv]\n") + "    depends_on: [web]\n"
    repaired = broken.replace(":srv", ":/srv").replace("    depends_on: [web]\n", "")
    assert paid(puzzle("compose", broken_config=broken), repaired) == 0.99


def test_a_renamed_block_may_keep_a_default_that_it_writes_out():
    broken = SERVICE("    networks: [back]\n") + "networks:\n  rear:\n    driver: bridge\n"
    assert paid(puzzle("compose", broken_config=broken), broken.replace("rear", "back")) == 0.99


def test_a_missing_statement_may_have_a_variable_in_it():
    task = puzzle("dockerfile", broken_config="ARG VERSION=3.12\nRUN make\n")
    assert paid(task, "ARG VERSION=3.12\nFROM python:${VERSION}-slim\nRUN make\n") == 0.99


@pytest.mark.slow
@each_format
def test_on_generated_files_nonsense_beside_a_repair_is_rarely_paid(file_type):
    """The last word of each repaired line is replaced, if the broken line had it. Some are the faulty value itself."""
    sample, grades = generated(file_type, 2)[0], []
    for task in filter(None, (injected(file_type, 2, kind.name) for kind in FORMATS[file_type].fault_kinds)):
        before, after = (set(text.split("\n")) for text in (task.broken.text, sample.text))
        own = puzzle(file_type, broken_config=task.broken.text, schema=sample.schema)
        for line in sorted(after - before)[:1]:
            word = re.search(r"\b([A-Za-z]+|[0-9]+)\W*$", line)
            if word and any(word[1] in re.findall(r"\w+", each) for each in before - after):
                nonsense = line[: word.start(1)] + ("37" if word[1].isdigit() else "pear") + line[word.end(1) :]
                text = sample.text.replace(line, nonsense, 1)
                grades += [] if findings(file_type, text, sample.schema) else [paid(own, text)]
    assert len(grades) >= 3
    assert sum(each >= 0.5 for each in grades) <= 1


@pytest.mark.parametrize(
    ("case", "file_type", "answer", "is_right"),
    [
        ("actions-deleted-filter-paid", "github-actions", "wrong", False),
        ("compose-senseless-value-paid", "compose", "wrong", False),
        ("yaml-deleted-items-paid", "yaml", "wrong", False),
        ("nginx-default-server-other-side", "nginx", "fixed", True),
    ],
)
def test_the_reported_files(case, file_type, answer, is_right):
    broken, text = (next(outside_data("failing", case).glob(f"{name}.*")).read_text() for name in ("broken", answer))
    grade = paid(puzzle(file_type, broken_config=broken), text)
    assert grade == 0.99 if is_right else grade < 0.5
