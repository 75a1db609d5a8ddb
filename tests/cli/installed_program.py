"""A user's program, which test_install.py runs with the Python of a fresh installation.

Its arguments are a service's URL, and then the name or folder of each environment that the service hosts.
"""

import importlib
import json
import os
import pkgutil
import socketserver
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from importlib.metadata import packages_distributions

from websockets.sync.client import connect

from envhost import Client, play
from envhost.discovery import load_environment
from envhost.verifiers import same_math
from envhost_launcher.docker_client import Docker

OPTIONAL_PACKAGES = {"envhost_reasoning_gym", "envhost_verifiers"}
TRAINING_LIBRARIES = {"torch", "transformers", "peft", "safetensors", "matplotlib", "skyrl_gym", "stable_baselines3"}


def import_everything():
    """Many modules are imported only by the command or the request that needs them."""
    waiting = list(
        {name for name, owners in packages_distributions().items() if "envhost" in owners} - OPTIONAL_PACKAGES
    )
    assert "envhost_gateway" in waiting
    while waiting:
        try:
            module = importlib.import_module(waiting.pop())
        except ModuleNotFoundError as error:
            if error.name not in TRAINING_LIBRARIES:
                raise
            continue
        assert module.__file__.startswith(sys.prefix), module
        inner = pkgutil.iter_modules(getattr(module, "__path__", []), f"{module.__name__}.")
        waiting += [each.name for each in inner if not each.name.endswith("__main__")]


def solver_of(env):
    """The qa scaffold has no oracle, so its first question is answered from its data."""
    if env.name != "my-qa":
        return env.oracle()
    answer = next(sys.modules[type(env).__module__].QUESTIONS.rows("train"))["answers"][0]
    return lambda observation: {"answer": answer}


def solve(client, target):
    """The hosted episode must succeed, with the rewards that it earns in this process."""
    env = load_environment(target)
    task = env.tasks[0].id
    expected = play(env, solver_of(env), task, split="train", seed=0)
    with client.create(env.name, task=task, split="train", seed=0, graders=["replay"]) as session:
        assert [session.step(each).reward for each in expected.actions] == [each.reward for each in expected.outcomes]
        assert session.result.success, env.name
        return session.result.episode_id


def play_without_the_real_tool(client):
    with client.create("configdebug", options={"file_type": "kubernetes"}, graders=["tools"]) as session:
        while not session.step({"fixed_config": "kind: Pod"}).done:
            pass
        return session.result.episode_id


def reset_as_openenv_does(url):
    with connect(f"{url.replace('http', 'ws', 1)}/envs/aegis/ws", proxy=None) as socket:
        socket.send(json.dumps({"type": "reset", "data": {}}))
        assert json.loads(socket.recv(60))["type"] == "observation"


class Engine(BaseHTTPRequestHandler):
    """A Docker engine with one container."""

    def do_GET(self):
        body = {"ApiVersion": "1.44"} if self.path.endswith("/version") else [{"Id": "one", "State": "exited"}]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


def list_containers():
    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/socket", Engine) as engine:
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        os.environ["DOCKER_HOST"] = f"unix://{folder}/socket"
        assert Docker("test").containers() == {"one": True}
        engine.shutdown()


def main(url, *targets):
    with Client(url) as client:
        solved = [solve(client, target) for target in targets]
        unjudged = play_without_the_real_tool(client)
        reset_as_openenv_does(url)
        import_everything()
        list_containers()
        assert same_math("1/2", "0.5")
        assert [client.wait_for_grade(each, "replay", timeout=200).value for each in solved] == [1] * len(targets)
        grade = client.wait_for_grade(unjudged, "tools", timeout=200)
        assert (grade.status, grade.value) == ("failed", None), grade
        assert "kube-apiserver is not on the environment's PATH" in grade.reason, grade


if __name__ == "__main__":
    main(*sys.argv[1:])
