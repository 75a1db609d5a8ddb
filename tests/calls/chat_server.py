"""A model that never says the same thing twice, and that a test can make fail or wait."""

import itertools
import threading
import time
from collections import defaultdict, deque

from harness.service import eventually
from tests.evaluation.fake_model import FakeModel


class ChatServer(FakeModel):
    request_queue_size = 1024

    def __init__(self, pause_s=0):
        super().__init__(self._reply)
        self.replies = defaultdict(list)
        """By prompt, those that the server made up, in the order of their requests."""
        self._pause_s = pause_s
        self._numbers = itertools.count()
        self._scripts = defaultdict(deque)
        self._holds = []

    def script(self, prompt, *answers):
        """The next answers to a prompt, as `FakeModel` takes them."""
        self._scripts[prompt] += answers

    def hold(self, prompt):
        """The next answer to a prompt waits until the returned event is set."""
        self._holds.append(released := threading.Event())
        self.script(prompt, released)
        return released

    def count(self, prompt):
        return sum(each["messages"][-1]["content"] == prompt for each in self.requests)

    def wait_for(self, prompt):
        eventually(lambda: self.count(prompt) and not self._scripts[prompt], what=f"a request for {prompt}")

    def _reply(self, request):
        prompt = request["messages"][-1]["content"]
        answer = self._scripts[prompt].popleft() if self._scripts[prompt] else None
        if isinstance(answer, threading.Event):
            answer.wait()
        elif answer is not None:
            return answer
        self.replies[prompt].append(reply := f"reply {next(self._numbers)}")
        time.sleep(self._pause_s)
        return reply

    def __exit__(self, *error):
        for released in self._holds:
            released.set()
        super().__exit__(*error)
