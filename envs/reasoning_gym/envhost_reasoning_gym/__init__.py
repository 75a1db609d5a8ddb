"""Serves the generators of reasoning-gym as the tasks of one environment. It needs the `reasoning-gym` extra."""

from envhost_reasoning_gym.generators.audit import require_audited_release

require_audited_release()

from envhost_reasoning_gym.environment import ReasoningGym  # noqa: E402

__all__ = ["ReasoningGym"]
