"""A repair that works as the original did is paid in full, and one that only looks like it is not."""

import pytest

from tests.support.configdebug import findings, puzzle
from tests.support.configdebug_answers import paid, with_fault

SITE = r"""server {
    listen 8080;
    server_name shop.test;
    gzip on;
    add_header Cache-Control "public, immutable";
    rewrite ^/old/(.*)$ /new/$1 permanent;
    location ~* \.(png|css)$ {
        expires 7d;
    }
    location ~ ^/(en|fr)/[0-9]+$ {
        return 302 /$1/?$args;
    }
    location / {
        proxy_pass http://127.0.0.1:80;
        proxy_set_header Host $host;
        proxy_read_timeout 60s;
    }
}
"""
IMAGE = """\
FROM alpine:3.20
ARG PORT=80
WORKDIR /app
COPY --chown=app:app src/ /app/src/
COPY main.sh .
RUN mkdir -p ${HOME}/cache && echo done
EXPOSE 8080
HEALTHCHECK --interval=30s --retries=5 CMD wget -q localhost
STOPSIGNAL SIGINT
CMD ["sh", "main.sh"]
"""
STACK = """\
services:
  web:
    image: nginx
    ports: ["8080:80"]
    restart: always
    mem_limit: 512m
    environment:
      HOST: ${HOST}
    volumes: [files:/srv]
    healthcheck:
      test: [CMD, curl, -H, "Accept: text", localhost]
volumes:
  files:
"""
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  containers:
    - name: shop
      image: nginx:1.27
      ports:
        - {name: http, containerPort: 8080}
        - {name: admin, containerPort: 9090}
      readinessProbe:
        httpGet: {path: /, port: http}
      livenessProbe:
        httpGet: {path: /, port: http}
      securityContext:
        runAsUser: 1000
"""
WORKFLOW = """\
on: push
jobs:
  build:
    runs-on: ubuntu-latest
    if: github.event_name == 'push' && github.actor != 'bot'
    steps:
      - run: echo "version=1" >> "$GITHUB_OUTPUT"
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
          NAME: ${{ github.head_ref || github.ref_name }}
"""
FILES = {"nginx": SITE, "dockerfile": IMAGE, "compose": STACK, "kubernetes": POD, "github-actions": WORKFLOW}
KINDS = {
    "nginx": "boolean-for-flag",
    "dockerfile": "bad-port",
    "compose": "unknown-restart-policy",
    "kubernetes": "wrong-api-version",
    "github-actions": "wrong-choice",
}
# A part of the file, an equivalent spelling of it, and a similar one that means something else.
SPELLINGS = [
    ("nginx", "(png|css)", "(?:png|css)", "(?:png)"),
    ("nginx", "(png|css)", "(css|png)", "(png|css)?"),
    ("nginx", r"\.(png", "[.](png", ".(png"),
    ("nginx", "(en|fr)/[0-9]", r"(en|fr)/\d", "(?:en|fr)/[0-9]"),
    ("nginx", "(.*)$", "(.*)", "(?:.*)$"),
    ("nginx", "$args", "$query_string", "$uri"),
    ("nginx", "public, immutable", "public,immutable", "public"),
    ("nginx", "127.0.0.1:80;", "127.0.0.1;", "127.0.0.1:80/;"),
    ("dockerfile", "SIGINT", "2", "3"),
    ("dockerfile", "alpine", "docker.io/library/alpine", "quay.io/library/alpine"),
    ("dockerfile", "${HOME}/cache", "$HOME/cache", "$HOME_cache"),
    ("dockerfile", "CMD wget -q localhost", 'CMD ["wget", "-q", "localhost"]', 'CMD ["wget -q localhost"]'),
    ("dockerfile", "--interval=30s ", "", "--interval=3s "),
    ("dockerfile", "main.sh .", "main.sh /app/", "main.sh /"),
    ("dockerfile", "src/ /app/src/", "src ./src/", "src ./"),
    ("compose", "nginx", "docker.io/library/nginx:latest", "nginx:1"),
    ("compose", "8080:80", "0.0.0.0:8080:80", "127.0.0.1:8080:80"),
    ("compose", "${HOST}", "$HOST", "$$HOST"),
    ("compose", "mem_limit: 512m", "deploy: {resources: {limits: {memory: 512M}}}", "mem_reservation: 512m"),
    ("compose", "  files:\n", "  files: {driver: local}\n", "  files: {driver: nfs}\n"),
    ("compose", "files:/srv", "files:/srv/", "files:/srv/files"),
    ("compose", '[CMD, curl, -H, "Accept: text", localhost]', "\"curl -H 'Accept: text' localhost\"", "curl localhost"),
    ("kubernetes", "port: http}\n      live", "port: 8080}\n      live", "port: 9090}\n      live"),
    ("kubernetes", "nginx", "docker.io/nginx", "ghcr.io/nginx"),
    ("kubernetes", "1000\n", "1000\n        privileged: false\n", "1000\n        privileged: true\n"),
    ("github-actions", "github.actor != 'bot'", "'bot' != github.actor", "'bot' == github.actor"),
    ("github-actions", "github.actor != 'bot'", "(!(github.actor == 'bot'))", "(!(github.actor != 'bot'))"),
    ("github-actions", "'bot'", "'bot' && success()", "'bot' && always()"),
    ("github-actions", "secrets.GITHUB_TOKEN", "github.token", "secrets.TOKEN"),
    ("github-actions", "head_ref || github.ref_name", "head_ref||github.ref_name", "ref_name || github.head_ref"),
    ("github-actions", '"version=1" >> "$GITHUB_OUTPUT"', "version=1 >> $GITHUB_OUTPUT", "version=1 >> $GITHUB_ENV"),
    (
        "github-actions",
        "    steps:",
        "    continue-on-error: false\n    steps:",
        "    continue-on-error: true\n    steps:",
    ),
]
TWO_SERVERS = "".join(
    "server {{\n    listen 8080{};\n    server_name NAME;\n}}\n".replace("NAME", each) for each in "ab"
)
TWO_JOBS = "on: push\njobs:\n  a:\n    runs-on: macos-15\n{}    steps: [run: one]\n"
TWO_JOBS += "  b:\n    runs-on: macos-15\n{}    steps: [run: two]\n"
TWO_SERVICES = (
    "services:\n  a:\n    image: one\n    ports:\n      - {}:80\n  b:\n    image: two\n    ports:\n      - {}:81\n"
)
STAGES = "FROM alpine AS {}\nRUN one\nFROM debian AS {}\nRUN two\n"
LIMITS = POD.partition("      ports:")[0]
LIMITS += "      resources:\n        requests:\n          cpu: {}\n        limits:\n          cpu: {}\n"
# A file with two gaps, what clashes in them, and the repair of each side.
CLASHES = {
    "default servers": ("nginx", TWO_SERVERS, (" default_server",) * 2, ("", "")),
    "roots": (
        "nginx",
        "server {{\n    index a;\n{}    gzip on;\n{}}}\n",
        ("    root /a;\n", "    root /b;\n"),
        ("", ""),
    ),
    "host ports": ("compose", TWO_SERVICES, ("8080", "8080"), ("9090", "9090")),
    "a cycle": ("github-actions", TWO_JOBS, ("    needs: b\n", "    needs: a\n"), ("", "")),
    "stage names": ("dockerfile", STAGES, ("build", "build"), ("tools", "final")),
    "a request above its limit": ("kubernetes", LIMITS, ("3", "2"), ("1", "4")),
    "a repeated key": ("yaml", "a: 1\n{}c: 3\nd: 4\n{}", ("b: north\n", "b: south\n"), ("", "")),
}


@pytest.mark.parametrize(("file_type", "part", "same", "different"), SPELLINGS)
def test_an_equivalent_spelling_is_paid_in_full_and_a_lookalike_is_not(file_type, part, same, different):
    valid = FILES[file_type]
    injected = with_fault(file_type, valid, KINDS[file_type])
    assert findings(file_type, valid.replace(part, different)) == []
    for task in (injected, puzzle(file_type, broken_config=injected.broken)):
        assert paid(task, valid.replace(part, same)) == 0.99
        assert paid(task, valid.replace(part, different)) < 0.7


@pytest.mark.parametrize(
    ("file_type", "kind", "part", "same"),
    [
        ("nginx", "unbalanced-pattern", "(png|css)", "(?:png|css)"),
        ("dockerfile", "misspelt-signal", "SIGINT", "2"),
    ],
)
def test_the_faulty_part_itself_may_be_repaired_in_another_spelling(file_type, kind, part, same):
    valid = FILES[file_type].replace("(.*)$ /new/$1", "$ /new/")
    injected = with_fault(file_type, valid, kind)
    assert part + "\n" not in injected.broken and part + "$" not in injected.broken
    for task in (injected, puzzle(file_type, broken_config=injected.broken)):
        assert paid(task, valid.replace(part, same)) == 0.99


@pytest.mark.parametrize("name", CLASHES)
def test_either_side_of_a_clash_may_give_way(name):
    file_type, text, (first, second), (new_first, new_second) = CLASHES[name]
    task = puzzle(file_type, broken_config=text.format(first, second))
    assert (paid(task, text.format(new_first, second)), paid(task, text.format(first, new_second))) == (0.99, 0.99)


@pytest.mark.parametrize("name", ["roots", "a cycle", "a repeated key"])
def test_one_side_of_a_clash_must_stay(name):
    file_type, text, sides, _ = CLASHES[name]
    assert paid(puzzle(file_type, broken_config=text.format(*sides)), text.format("", "")) < 0.5


def test_a_renamed_declaration_may_be_followed_by_all_its_uses():
    uses = "".join(f"    location /{path} {{\n        try_files $uri @fallback;\n    }}\n" for path in "ab")
    valid = f"server {{\n    listen 8080;\n{uses}    location @fallback {{\n        return 404;\n    }}\n}}\n"
    task = with_fault("nginx", valid, "unknown-named-location")
    (slip,) = set(task.broken.split()) - set(valid.split())
    assert paid(task, valid.replace("@fallback", slip.rstrip(";"))) == 0.99
    assert paid(task, valid.replace("@fallback", "@other")) < 0.5
