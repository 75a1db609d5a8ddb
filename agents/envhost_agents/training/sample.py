"""A policy's sampled reply. This module does not import torch, so the episode runner does not need it either."""

import json
from dataclasses import dataclass
from typing import Any

from envhost.traces import Call

NO_ACTION = "a reply with no action"
Tokens = tuple[int, ...]
Action = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Sample:
    """One reply to one prompt. `action` is None if the reply contains no action."""

    prompt: Tokens
    reply: Tokens
    text: str
    action: Action | None
    call: Call | None
    """The model call for the episode's trace, or None for a scripted sample."""

    @property
    def name(self) -> str:
        """A text that identifies the action, and is equal for all samples with the same action."""
        return NO_ACTION if self.action is None else json.dumps(self.action, sort_keys=True)


def scripted(action: Action) -> Sample:
    """Return a sample for an action that does not come from a model."""
    return Sample((), (), "", action, None)
