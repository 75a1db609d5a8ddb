"""What a policy hands to the arena, which needs no torch."""

from dataclasses import dataclass
from typing import Any

from envhost.traces import Call

Tokens = tuple[int, ...]
Action = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Sample:
    """One reply to one prompt. `action` is None if the reply holds none."""

    prompt: Tokens
    reply: Tokens
    text: str
    action: Action | None
    call: Call
    """For the episode's trace."""
