"""reasoning-gym's generators as the tasks of one environment. It needs the extra of that name."""

from envhost_reasoning_gym.generators.audit import require_audited_release

require_audited_release()

from envhost_reasoning_gym.environment import ReasoningGym  # noqa: E402

__all__ = ["ReasoningGym"]
