"""A model that never says the same thing twice, and that a test can make fail or wait."""

import itertools
import threading
from collections import defaultdict, deque

from harness.service import eventually
from tests.evaluation.fake_model import FakeModel


class ChatServer(FakeModel):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(self._reply)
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
        return f"reply {next(self._numbers)}"

    def __exit__(self, *error):
        for released in self._holds:
            released.set()
        super().__exit__(*error)
