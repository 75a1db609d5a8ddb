"""Plays Aegis by hand, for the tests."""

import functools
import random

from envhost.local import make_setup
from envhost_aegis import Aegis
from envhost_aegis.cases.expert.generator import make_expert_case
from envhost_aegis.cases.standard.generator import TASK_SPECS, make_case
from envhost_aegis.episode.queue import Queue
from envhost_aegis.models import Action
from envhost_aegis.policies.oracle import next_lookup

ENV = Aegis()
TASKS = [task.id for task in ENV.tasks]
QUEUES = ["easy", "medium", "hard"]
TWINNED = [*QUEUES, "triage"]


class Desk:
    def __init__(self, queue):
        self.queue = queue
        self.state, self.seen = ENV.reset(queue)

    @classmethod
    def of(cls, task, seed=0, **options):
        return cls(ENV.scenario(make_setup(ENV, task, seed=seed, options=options)))

    @classmethod
    def with_case(cls, task, case):
        return cls(Queue(task, (case,)))

    @property
    def case(self):
        return self.queue.cases[self.state.case]

    def do(self, action_type, **fields):
        self.state, outcome = ENV.step(self.queue, self.state, Action(action_type=action_type, **fields))
        self.seen = outcome.observation
        return outcome

    def ask(self, topic, **fields):
        return self.do("REQUEST_INFO", topic=topic, **fields).observation.lookups[-1]

    def review(self):
        """Make every look-up that the oracle would."""
        while action := next_lookup(self.seen):
            self.do(**action.model_dump())
        return self

    def finish(self, policy):
        """Play the queue to its end, and return the last outcome."""
        while not (outcome := self.do(**policy(self.seen).model_dump())).done:
            pass
        return outcome


@functools.cache
def twins(task, seed):
    """The clean and the guilty case of one pair."""
    return tuple(make_case(TASK_SPECS[task], random.Random(seed), guilty=guilty) for guilty in (False, True))


def expert_case(seed, held_out=True, coins=None):
    """A case of `expert`. Other `coins` list other owners and meet other clauses in the same case."""
    return _expert_case(seed, held_out, coins)


@functools.cache  # A cache on `expert_case` would count a default argument and the same explicit one as different.
def _expert_case(seed, held_out, coins):
    return make_expert_case(random.Random(seed), random.Random(f"coins {seed} {coins}"), held_out=held_out)
