"""The formats `sft` and `rl`, which contain only the model's prompts and replies from an episode's traces."""

import hashlib

from envhost.traces import Conversation, TraceError, read_conversations
from envhost_cli.episodes.lines import Data, facts
from envhost_cli.errors import say
from envhost_store.replays import canonical


class LeftOut(Exception):
    """An episode cannot be exported in this format. Episodes are counted by message, so it must contain no id."""


def sft(episode: Data) -> list[Data]:
    about = training_facts(episode)
    return [
        about | {"messages": each.messages, "tools": each.tools or [], "replies": [it.index for it in each.replies]}
        for each in conversations_of(episode, fork_step(episode))
    ]


def rl(episode: Data) -> list[Data]:
    """Return all of an episode's sequences or none, because a part would be credited with the whole return."""
    conversations = conversations_of(episode, fork_step(episode), tokens=True)
    if not all(any(each.loss_mask or ()) for each in conversations):
        raise LeftOut("a reply in the trace has no token ids; the model's server must give them")
    about = training_facts(episode) | {"group": group_of(episode)}
    about["rewards"] = [float(step["reward"] or 0) for step in episode["steps"][1:]]
    return [about | _sequence(each) for each in conversations]


def _sequence(conversation: Conversation) -> Data:
    mask, replies = conversation.loss_mask or [], conversation.replies
    logprobs = [each if sampled else 0.0 for sampled, each in zip(mask, conversation.logprobs or (), strict=True)]
    return {
        "token_ids": conversation.token_ids,
        "loss_mask": mask,
        "logprobs": logprobs,
        "reply_steps": [each.step for each in replies],
        "policy_versions": ["" if each.policy_version is None else str(each.policy_version) for each in replies],
    }


def conversations_of(episode: Data, after_step: int | None, tokens: bool = False) -> list[Conversation]:
    """Return the conversations in which the model replied after `after_step`, in the order in which they begin."""
    try:
        found = list(
            read_conversations([each.get("trace") for each in episode["steps"]], tokens=tokens, after=after_step)
        )
    except TraceError as error:
        say(f"episode {episode['episode_id']}: {error.message}")
        raise LeftOut("the trace cannot be read") from None
    if not (found := [each for each in found if each.replies]):
        raise LeftOut("no trace holds a reply of the model's")
    if any(reply.details.get("choice") for each in found for reply in each.replies):
        raise LeftOut("a call had several choices, and the trace cannot say which was played")
    return sorted(found, key=lambda each: each.replies[0].step)


def training_facts(episode: Data) -> Data:
    """Like `facts`, but rename `labels`, which Hugging Face's trainers would treat as the tokens to predict."""
    about = facts(episode)
    return {"episode_labels" if name == "labels" else name: value for name, value in about.items()}


def fork_step(episode: Data) -> int | None:
    """Return the last step that a fork inherited from its parent. Training uses only the later steps."""
    return episode["parent"]["step"] if episode["parent"] else None


def group_of(episode: Data) -> str:
    """Return an id that is shared by the episodes that start from the same scenario or fork point."""
    if step := fork_step(episode):
        return fork_point(episode["parent"]["episode_id"], step)
    scenario = [episode.get(name) for name in ("env", "env_version", "task", "split", "seed", "options", "data_digest")]
    return hashlib.sha256(canonical(scenario).encode()).hexdigest()[:32]


def fork_point(episode_id: str, step: int) -> str:
    return f"{episode_id}@{step}"
