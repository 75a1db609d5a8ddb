"""What a policy hands to the runner, which needs no torch."""

import json
from dataclasses import dataclass
from typing import Any

from envhost.traces import Call

NO_ACTION = "a reply with no action"
Tokens = tuple[int, ...]
Action = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Sample:
    """One reply to one prompt. `action` is None if the reply holds none."""

    prompt: Tokens
    reply: Tokens
    text: str
    action: Action | None
    call: Call | None
    """For the episode's trace, if a model made it."""

    @property
    def name(self) -> str:
        """Its action, the same for all samples that take it."""
        return NO_ACTION if self.action is None else json.dumps(self.action, sort_keys=True)


def scripted(action: Action) -> Sample:
    """The move of a policy that is no model."""
    return Sample((), (), "", action, None)
