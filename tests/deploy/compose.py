"""docker-compose.yml on whatever engine `docker` reaches, under a project name and a port of its own."""

import json
import os
import shutil
import subprocess
import uuid

import httpx

from envhost import play
from envhost.discovery import load_environment
from harness.service import free_port
from harness.tools import ROOT, system_program
from tests.support.configdebug import programs

NOTES = ROOT / "tests/deploy/notes"
"""The folder of a shell environment."""

# Each address is tried as routed, and as if it were on the container's own link.
CONNECTS = """
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor

def connects(target):
    for on_link in (0, 1):
        with socket.socket() as attempt:
            attempt.settimeout(2)
            if on_link:
                attempt.setsockopt(socket.SOL_SOCKET, socket.SO_DONTROUTE, 1)
                attempt.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
            if attempt.connect_ex(tuple(target)) == 0:
                return True
    return False

targets = json.loads(sys.argv[1])
print(json.dumps([each for each, found in zip(targets, ThreadPoolExecutor(32).map(connects, targets)) if found]))
"""


def copy_checkout(folder):
    """All of the checkout that the Compose file and an environment's image need."""
    for name in ("infra/images", "infra/sandbox", "libs/envhost"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("docker-compose.yml", ".dockerignore", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    return folder


def composed(folder, **variables):
    """The services and networks that Compose makes of the files in a folder. It needs no engine."""
    ours = ("ENVHOST_", "COMPOSE_", "AWS_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    command = [programs("compose")["docker-compose"], "config", "--format=json"]
    done = subprocess.run(command, cwd=folder, env=inherited | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    whole = json.loads(done.stdout)
    return whole["services"], whole["networks"]


def docker(*arguments, **options):
    """What the command prints. It must succeed."""
    command = [system_program("docker"), *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def oracle(name, task=None, seed=0):
    env = load_environment(name)
    return play(env, env.oracle(), task, seed=seed)


def played(client, name, task=None, seed=0, **reset):
    """The last result of the oracle's episode, which must be what it is in this process."""
    expected = oracle(name, task, seed)
    with client.create(name, task=task, seed=seed, **reset) as session:
        assert [session.step(each).reward for each in expected.actions] == [each.reward for each in expected.outcomes]
        return session.result


def bash(session, command):
    return session.step({"tool": "bash", "arguments": {"command": command}}).observation["result"]


def submit(session):
    return session.step({"tool": "submit"})


def addresses(container):
    return [each["IPAddress"] for each in container["NetworkSettings"]["Networks"].values()]


class Compose:
    """Keyword arguments are variables for the Compose file."""

    def __init__(self, **variables):
        self.project, port = f"envhost-test-{uuid.uuid4().hex[:8]}", free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=90, trust_env=False)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ENVHOST_")}
        self._variables = inherited | {"ENVHOST_PORT": str(port), "COMPOSE_PROJECT_NAME": self.project} | variables

    def __call__(self, *arguments, **options):
        return docker("compose", *arguments, env=self._variables, **options)

    def shell(self, script, folder):
        """Run a script in `folder`. Its `docker compose` commands act on this project."""
        variables = {"COMPOSE_FILE": str(ROOT / "docker-compose.yml")} | self._variables
        subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, stdin=subprocess.DEVNULL, check=True)

    def move_to(self, folder, **variables):
        """From now on, take the project from another checkout, with its override file."""
        files = os.pathsep.join(map(str, sorted(folder.glob("docker-compose*.yml"), reverse=True)))
        self._variables |= {"COMPOSE_FILE": files, **variables}

    def up(self, *arguments):
        try:
            self("up", "--wait", *arguments)
        except AssertionError as error:
            raise AssertionError(self("logs", "--tail=30")) from error

    def containers(self, *services):
        """What `docker inspect` says of each running container."""
        return json.loads(docker("inspect", *self("ps", "--quiet", *services).split()))

    def python(self, service, source, *arguments):
        """Run a program in a service's container, and read what it prints as JSON."""
        return json.loads(self("exec", "-T", service, "python", "-", *arguments, input=source))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self("--profile=*", "down", "--volumes", "--timeout=0")
        self.http.close()
