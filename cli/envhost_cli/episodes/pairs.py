"""The format `dpo`: the best and the worst episode of each scenario or fork point, from their first different reply.

The first pass keeps only the two episodes' ids for each group. The second pass fetches those episodes again.
"""

import contextlib
import hashlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from envhost.client.transport import Transport, route
from envhost.errors import EnvhostError
from envhost.third_party import FORK_LABEL
from envhost.traces import Conversation, Reply
from envhost.traces.conversations import comparable
from envhost_cli.episodes.lines import Data
from envhost_cli.episodes.traced import LeftOut, conversations_of, fork_point, fork_step, group_of, training_facts
from envhost_cli.errors import say
from envhost_store.replays import canonical

_SHARED = ("env", "env_version", "task", "split", "seed")
_EACH = ("episode_id", "score", "reward")


class _Candidate(NamedTuple):
    rank: tuple[float, float]
    episode_id: str


class _Key(NamedTuple):
    group: str
    after_step: int | None
    prompt: bytes
    """A digest of the first prompt. Episodes with different prompts are never paired."""
    stopped_at: int | None
    """An unfinished episode is compared only with those that stopped at the same step."""


@dataclass(slots=True)
class _BestAndWorst:
    best: _Candidate
    worst: _Candidate


class _Turn(NamedTuple):
    conversation: Conversation
    reply: Reply

    def comparable_text(self, with_reply: bool = False) -> str:
        """Return the tools and the prompt as text, without the ids that a server generates for tool calls."""
        messages = self.conversation.messages[: self.reply.index + with_reply]
        return canonical([self.conversation.tools or [], [_without_ids(comparable(each)) for each in messages]])

    def calls_a_tool(self) -> bool:
        return bool(self.conversation.messages[self.reply.index].get("tool_calls"))

    def rest(self) -> list[Data]:
        return self.conversation.messages[self.reply.index : self.conversation.replies[-1].index + 1]


class Pairs:
    def __init__(self, transport: Transport) -> None:
        self.left_out = Counter[str]()
        """The number of groups that produced no pair, by reason."""
        self._transport = transport
        self._groups: dict[_Key, _BestAndWorst] = {}
        self._forked_at: defaultdict[str, set[int]] = defaultdict(set)
        self._has_warned = False

    def add(self, episode: Data) -> None:
        """Add an episode to its group, and to the groups of its forks. The forks are newer, so they were seen first."""
        if step := fork_step(episode):
            self._forked_at[episode["parent"]["episode_id"]].add(step)
        self._enter(episode, group_of(episode), step or None)
        for step in self._forked_at.pop(episode["episode_id"], ()):
            with contextlib.suppress(LeftOut):
                self._enter(episode, fork_point(episode["episode_id"], step), step)
        if FORK_LABEL in episode["labels"] and not self._has_warned:
            self._has_warned = True
            say(f"some forks of {episode['env']} are unverified, so a pair may be of two games; --no-forks omits them")

    def _enter(self, episode: Data, group: str, after_step: int | None) -> None:
        prompt = hashlib.sha256(_turns(episode, after_step)[0].comparable_text().encode()).digest()
        about = training_facts(episode)
        stopped_at = None if episode["status"] in ("finished", "truncated") else len(episode["steps"])
        candidate = _Candidate((round(about["score"] or 0, 9), round(about["reward"], 9)), episode["episode_id"])
        if extremes := self._groups.get(key := _Key(group, after_step, prompt, stopped_at)):
            extremes.best, extremes.worst = max(extremes.best, candidate), min(extremes.worst, candidate)
        else:
            self._groups[key] = _BestAndWorst(candidate, candidate)

    async def lines(self) -> AsyncIterator[Data]:
        for key, extremes in self._groups.items():
            try:
                if extremes.best.rank == extremes.worst.rank:
                    raise LeftOut("no two episodes with the same start and prompt had different results")
                best, worst = [await self._fetch(each.episode_id) for each in (extremes.best, extremes.worst)]
                yield _pair(key, best, worst)
            except LeftOut as reason:
                self.left_out[str(reason)] += 1

    async def _fetch(self, episode_id: str) -> Data:
        try:
            return dict(await self._transport.request("GET", route("episodes", episode_id)))
        except EnvhostError as error:
            if error.code != "not_found":
                raise
            raise LeftOut("retention deleted one of the pair during the export") from None


def _pair(key: _Key, best: Data, worst: Data) -> Data:
    better, worse = _parting(_turns(best, key.after_step), _turns(worst, key.after_step))
    facts = {"chosen": training_facts(best), "rejected": training_facts(worst)}
    line = {name: facts["chosen"][name] for name in _SHARED} | {"group": key.group}
    line |= {f"{side}_{name}": about[name] for side, about in facts.items() for name in _EACH}
    line |= {"prompt": better.conversation.messages[: better.reply.index], "tools": better.conversation.tools or []}
    return line | {"chosen": better.rest(), "rejected": worse.rest()}


def _turns(episode: Data, after_step: int | None) -> list[_Turn]:
    turns = [_Turn(each, reply) for each in conversations_of(episode, after_step) for reply in each.replies]
    return sorted(turns, key=lambda turn: turn.reply.step)


def _parting(best: list[_Turn], worst: list[_Turn]) -> tuple[_Turn, _Turn]:
    """Return the first two replies that differ. Raise `LeftOut` unless each of them led to its episode's result."""
    for better, worse in zip(best, worst, strict=False):
        if better.comparable_text() != worse.comparable_text():
            break
        if better.comparable_text(with_reply=True) == worse.comparable_text(with_reply=True):
            continue
        if _has_other_reply(better, best) or _has_other_reply(worse, worst):
            raise LeftOut("an episode has several replies to one prompt, and the trace does not say which was played")
        if _was_unusable(better, best) or (worse.calls_a_tool() and _was_asked_again_for_a_call(better, best)):
            raise LeftOut("where they part, the best episode's reply was cut off or had to be repaired")
        return better, worse
    raise LeftOut("the best and the worst episode never gave different replies to one prompt")


def _others_of_step(turn: _Turn, turns: list[_Turn]) -> list[_Turn]:
    return [each for each in turns if each is not turn and each.reply.step == turn.reply.step]


def _has_other_reply(turn: _Turn, turns: list[_Turn]) -> bool:
    return turn.comparable_text() in map(_Turn.comparable_text, _others_of_step(turn, turns))


def _was_unusable(turn: _Turn, turns: list[_Turn]) -> bool:
    """Whether the reply was cut off or repaired.

    `envhost eval` records in `repair_messages` how many messages of a prompt concern earlier, invalid replies.
    """
    own, *others = (each.reply.details.get("repair_messages") for each in (turn, *_others_of_step(turn, turns)))
    was_repaired = any(isinstance(each, int) and each > (own if isinstance(own, int) else 0) for each in others)
    return was_repaired or turn.reply.details.get("finish_reason") == "length"


def _was_asked_again_for_a_call(turn: _Turn, turns: list[_Turn]) -> bool:
    """Detect a repair by an agent that does not mark them: a reply with no tool call, then one with a call."""
    later = [each for each in turns[turns.index(turn) + 1 :] if each.reply.step == turn.reply.step]
    return not turn.calls_a_tool() and any(each.calls_a_tool() for each in later)


def _without_ids(message: Data) -> Data:
    if isinstance(calls := message.get("tool_calls"), list):
        message = message | {"tool_calls": [each | {"id": ""} if isinstance(each, dict) else each for each in calls]}
    return message | {"tool_call_id": ""}
