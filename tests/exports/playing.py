"""Plays `moody` as a model with one tool would, and exports the episodes."""

import json
import uuid

from envhost.traces import Call, Recorder
from harness.service import eventually

TOOLS = [{"type": "function", "function": {"name": "act", "description": "Add.", "parameters": {"type": "object"}}}]
SYSTEM = {"role": "system", "content": "Reach the goal."}


class Player:
    """A message's tokens are the length of its text, twice. With `window`, the prompt keeps only so many messages."""

    def __init__(self, session, messages=(SYSTEM,), recorder=None, window=None, tokens=True):
        self.session, self.messages, self.recorder = session, list(messages), recorder or Recorder()
        self.window, self.tokens, self.calls = window, tokens, []

    def play(self, *adds):
        for add in adds:
            if self.messages[-1] == SYSTEM:
                self.messages.append({"role": "user", "content": json.dumps(self.session.result.observation)})
            function = {"name": "act", "arguments": json.dumps({"add": add})}
            call = {"id": uuid.uuid4().hex, "type": "function", "function": function}
            reply = {"role": "assistant", "content": f"I add {add}.", "tool_calls": [call]}
            prompt = [SYSTEM, *self.messages[1:][-self.window :]] if self.window else list(self.messages)
            ids = {"prompt_token_ids": tokens_of(prompt), "completion_token_ids": tokens_of([reply])}
            ids = ids | {"logprobs": [-0.5, -add]} if self.tokens else {}
            self.calls.append(Call(prompt, reply, tools=TOOLS, policy_version=3, **ids))
            self.recorder.record(self.calls[-1])
            total = self.session.step({"add": add}, trace=self.recorder).observation["total"]
            self.messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": f"The total is {total}."}]
        return self

    def fork(self):
        return Player(self.session.fork()[0], self.messages, self.recorder.copy())

    @property
    def id(self):
        return self.session.result.episode_id


def tokens_of(messages):
    return [len(message["content"]) for message in messages for _ in range(2)]


class Batch:
    """The episodes of one test."""

    def __init__(self, service, client):
        self.service, self.client, self.labels = service, client, {"test": uuid.uuid4().hex}

    def session(self, seed=0, goal=4):
        return self.client.create("moody", seed=seed, options={"goal": goal}, labels=self.labels)

    def export(self, form, *flags):
        """The lines, and what the command said."""
        count = len(list(self.client.sessions(labels=self.labels)))
        self.client.close_sessions(labels=self.labels)
        eventually(lambda: sum(each.status != "live" for each in self.client.episodes(labels=self.labels)) >= count)
        ran = self.service.command("export", "--format", form, "--label", f"test={self.labels['test']}", *flags)
        assert ran.returncode == 0, ran.stderr
        return [json.loads(line) for line in ran.stdout.splitlines()], ran.stderr
