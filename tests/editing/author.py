"""An author's folder with small environments in it, and a service that runs there."""

import re
import subprocess
import sys

from harness.calls import ok
from harness.service import Service, eventually

SOURCE = """
import os
from pathlib import Path

from envhost import Environment, LongGrader, Model, Outcome, Task, Verdict

PAY = 1


class State(Model):
    total: int = 0


class Action(Model):
    do: str = ""


class Observation(Model):
    total: int
    word: str


class Pay(Environment[int, State, Action, Observation]):
    name = "NAME"
    version = "1"
    earlier_versions = ()
    tasks = (Task("pay", "Pay", "easy"),)
    reward_range = (0, 9)
    long_graders = {"total": LongGrader(lambda ending: Verdict(ending.state.total / 100), version="1")}

    def scenario(self, setup):
        return 1 // (13 - setup.seed)

    def reset(self, scenario):
        return State(), Observation(total=0, word=(Path(__file__).parent / "word.txt").read_text())

    def step(self, scenario, state, action):
        if action.do.startswith("raise"):
            self.stumble(action.do)
        total = state.total + PAY
        ending = {"done": True, "score": 1.0, "success": True} if action.do == "end" else {}
        return State(total=total), Outcome(Observation(total=total, word=""), PAY, **ending)

    def stumble(self, text):
        raise ValueError(f"{text} with {os.environ.get('SEARCH', 'nothing')}")

    def text(self, observation):
        return f"You have {observation.total}."
"""


def write_env(parent, name, manifest=True):
    """The module of a new environment, in a folder of its own or, without a manifest, in `parent` itself."""
    folder = parent / name if manifest else parent
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "word.txt").write_text("hello")
    if manifest:
        (folder / "openenv.yaml").write_text(f"name: {name}\nruntime: envhost\napp: {name}_env:Pay\n")
    module = folder / f"{name}_env.py"
    module.write_text(SOURCE.replace("NAME", name))
    return module


def assign(module, **values):
    """Save the module with other values for these names."""
    text = module.read_text()
    for name, value in values.items():
        text = re.sub(rf"^( *{name} = ).*$", rf"\g<1>{value!r}", text, count=1, flags=re.MULTILINE)
    module.write_text(text)


class AuthorsService(Service):
    """`envhost up` with these flags, in its own folder. `extra` holds further variables."""

    def __init__(self, folder, *flags, extra=None, **settings):
        super().__init__(folder, [], **settings)
        self._flags, self._extra = flags, extra or {}

    @property
    def variables(self):
        return super().variables | self._extra

    def start(self):
        ready = f"envhost is ready at {self.url}"
        with (self.folder / "service.log").open("a") as log:
            starts = self.log.count(ready)
            command = [sys.executable, "-m", "envhost_cli", "up", "--port", str(self.port), *self._flags]
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.variables, stdout=log, stderr=log)
        eventually(lambda: self.log.count(ready) > starts or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log
        return self

    def described(self, name):
        return next((each for each in ok(self.http.get("/v1/envs"))["envs"] if each["name"] == name), {})

    def save(self, module, **values):
        """Change the module, and wait until the gateway has the new code."""
        name = module.stem.removesuffix("_env")
        before = self.described(name).get("code_digest")
        assign(module, **values)
        eventually(lambda: self.described(name).get("code_digest") != before, what="a reload")
