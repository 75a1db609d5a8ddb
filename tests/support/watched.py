"""An environment whose steps wait, compute or spin on request, and write down where and how often they ran."""

import ctypes
import json
import os
import signal
import subprocess
import threading
import time
import uuid
from collections import Counter
from pathlib import Path

from envhost import Environment, Model, Outcome, Task

WATCHED = "tests.support.watched:Watched"


class Options(Model):
    folder: str
    reset_s: float = 0
    ballast: int = 0


class Count(Model):
    count: int = 0


class Action(Model):
    tag: str = ""
    do: str = ""
    seconds: float = 0
    size: int = 0


def note(folder, event, tag, **more):
    with Path(folder, "events").open("a") as events:
        events.write(json.dumps({"event": event, "tag": tag, "pid": os.getpid(), **more}) + "\n")


class Watched(Environment[tuple, Count, Action, Count]):
    name = "watched"
    version = "1"
    tasks = (Task("watch", "Watch", "easy"),)
    options_type = Options
    progress_type = Count

    def scenario(self, setup):
        note(setup.options.folder, "scenario", str(setup.seed))
        if setup.options.reset_s:
            time.sleep(setup.options.reset_s)
        return setup.options.folder, b"x" * setup.options.ballast

    def reset(self, scenario):
        return Count(), Count()

    def progress(self, scenario, state):
        return state

    def step(self, scenario, state, action):
        folder, tag = scenario[0], action.tag
        note(folder, "start", tag, main_thread=threading.current_thread() is threading.main_thread())
        for verb in action.do.split():
            getattr(self, f"_{verb}")(folder, action)
        note(folder, "end", tag)
        after = Count(count=state.count + 1)
        return after, Outcome(after, 1.0, metadata={"text": "x" * action.size})

    def _wait(self, folder, action):
        while not Path(folder, "open").exists():
            time.sleep(0.05)

    def _block(self, folder, action):
        """Wait without ever waking, until somebody writes to the pipe."""
        Path(folder, "pipe").read_text()

    def _sleep(self, folder, action):
        time.sleep(action.seconds)

    def _compute(self, folder, action):
        until = time.thread_time() + action.seconds
        while time.thread_time() < until:
            pass

    def _delegate(self, folder, action):
        subprocess.run(["timeout", str(action.seconds), "sh", "-c", "while :; do :; done"], check=False)

    def _spin(self, folder, action):
        while True:
            pass

    def _spin_in_c(self, folder, action):
        """It holds the interpreter's lock, and runs no signal handler."""
        lock, libc = ctypes.c_int(), ctypes.PyDLL(None)
        libc.pthread_spin_init(ctypes.byref(lock), 0)
        libc.pthread_spin_lock(ctypes.byref(lock))
        libc.pthread_spin_lock(ctypes.byref(lock))

    def _exit(self, folder, action):
        os._exit(3)

    def _raise(self, folder, action):
        raise RuntimeError("as asked")

    def _signal(self, folder, action):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def _leave(self, folder, action):
        """Keep a helper that exits with 7 after the step, or else write down how the last one ended."""
        if helper := vars(self).pop("helper", None):
            note(folder, "helper", action.tag, status=helper.wait())
        else:
            self.helper = subprocess.Popen(["sh", "-c", "exit 7"])
            note(folder, "helper", action.tag, child=self.helper.pid)

    def _orphan(self, folder, action):
        subprocess.run("true & true & true & true &", shell=True, check=True)

    def _spawn(self, folder, action):
        """An ordinary child, one in a session of its own, and a daemon whose parent has exited."""
        for session in (False, True):
            note(folder, "child", action.tag, child=subprocess.Popen(["sleep", "600"], start_new_session=session).pid)
        daemon = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
        note(folder, "child", action.tag, child=int(daemon))


class Threaded(Watched):
    steps_per_process = 8


class Watch:
    """What the steps of the episodes with `options` have done. The gate, at which `wait` waits, begins closed."""

    def __init__(self, parent):
        self.folder = parent / uuid.uuid4().hex
        self.folder.mkdir()
        (self.folder / "events").touch()
        os.mkfifo(self.folder / "pipe")
        self.options = {"folder": str(self.folder)}

    def events(self, kind=None):
        lines = (self.folder / "events").read_text().split("\n")[:-1]
        return [each for each in map(json.loads, lines) if kind in (None, each["event"])]

    def runs(self):
        return Counter(each["tag"] for each in self.events("start"))

    def processes(self):
        return {each["pid"] for each in self.events()}

    def most_at_once(self):
        running = most = 0
        for each in self.events():
            running += {"start": 1, "end": -1}.get(each["event"], 0)
            most = max(most, running)
        return most

    def until_started(self, count):
        from harness.service import eventually  # A released replica cannot import today's platform.

        eventually(lambda: len(self.events("start")) >= count, what=f"the start of {count} steps")

    def open(self):
        (self.folder / "open").touch()
