"""Detects a policy that always takes the same action. Such a policy explores nothing, so it stops learning."""

import logging
import textwrap
from collections import Counter, deque
from collections.abc import Iterable

from envhost_agents.training.play import Trajectory
from envhost_agents.training.sample import NO_ACTION

UPDATES = 5
SHARE = 0.9
MIN_SAMPLES = 20
ADVICE = "If that is wrong and lasts, start again with a lower --learning-rate, or a higher --entropy."
NO_ACTION_ADVICE = "If that lasts, start again with a higher --max-tokens, a larger model or --actions choose."

log = logging.getLogger("envhost.training")


def actions_in(rollouts: Iterable[Trajectory]) -> Counter[str]:
    return Counter(sample.name for steps in rollouts for sample, _ in steps)


class CollapseWatch:
    """Logs a warning every few updates for as long as the collapse lasts."""

    def __init__(self) -> None:
        self._recent = deque[Counter[str]](maxlen=UPDATES)

    def note(self, rollouts: Iterable[Trajectory]) -> None:
        self._recent.append(actions_in(rollouts))
        taken = sum(self._recent, Counter[str]())
        if len(self._recent) < UPDATES or taken.total() < MIN_SAMPLES:
            return
        ((name, count),) = taken.most_common(1)
        if count >= SHARE * taken.total():
            found = f"{count / taken.total():.0%} of the samples of the last {UPDATES} updates"
            advice = NO_ACTION_ADVICE if name == NO_ACTION else ADVICE
            log.warning("The policy is collapsing: %s were %s. %s", found, textwrap.shorten(name, 100), advice)
            self._recent.clear()
