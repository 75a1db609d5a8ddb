"""Chooses the settings that the user left out, to suit the device and the kind of task.

docs/guides/training/train.md lists the choices.
"""

from typing import Any

from envhost.description import Description
from envhost.runs.training import Settings

HEAD_RANKS = (16, 192)
REWARDS_PER_RANK = 32
HEAD_RATE = 0.14
"""This is divided by the square root of the rank, because each component adds variance 1 to a logit's update."""
LAYERS_RATE = 5e-4


def left_out(settings: Settings) -> set[str]:
    unset = Settings.model_fields.keys() - settings.model_fields_set
    return unset | ({"learning_rate"} if settings.learning_rate is None else set())


def choose(settings: Settings, env: Description, *, has_gpu: bool, has_fast_bfloat16: bool) -> dict[str, Any]:
    """Return values for the settings that were left out. Each choice depends on the settings before it."""
    unset, chosen = left_out(settings), dict[str, Any]()

    def set_default(name: str, value: Any) -> Any:
        return chosen.setdefault(name, value) if name in unset else getattr(settings, name)

    picks = bool(env.choices) and settings.actions != "write"
    is_one_decision = bool((task := settings.task_in(env)) and task.one_decision)
    # A learning rate that is given without `adapt` is meant for the layers, and is far too low for the head.
    wants_layers = has_gpu or settings.dataset or settings.backend == "unsloth" or {"layers", "learning_rate"} - unset
    if set_default("adapt", "head" if picks and not wants_layers else "layers") == "head":
        batch = set_default("batch", 64) if is_one_decision and settings.trainer == "reinforce" else settings.batch
        tries_each_state = settings.trainer == "grpo" and not settings.whole_episodes
        rewards = settings.updates * batch * (min(settings.group, len(env.choices)) if tries_each_state else 1)
        rank = set_default("rank", min(max(rewards // REWARDS_PER_RANK, HEAD_RANKS[0]), HEAD_RANKS[1]))
        set_default("learning_rate", round(HEAD_RATE / rank**0.5, 4))
    else:
        set_default("layers", 0)
        set_default("learning_rate", LAYERS_RATE)
    if not picks:
        set_default("entropy", 0.0)  # Over a whole vocabulary, the bonus would outweigh the reward.
    elif settings.whole_episodes:
        set_default("entropy", 0.2)  # Keep exploring look-ups until the model has learnt to use their results.
    if picks and is_one_decision:
        set_default("eval_episodes", 400)
    if has_fast_bfloat16 and not has_gpu:
        set_default("bfloat16", True)
    return chosen
