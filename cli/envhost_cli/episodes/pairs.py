"""The format `dpo`: the best and the worst episode of each scenario or fork point, from the reply where they part.

The first pass keeps only those two ids for each group. The second fetches the two episodes again.
"""

import contextlib
import hashlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from envhost.client.transport import Transport, route
from envhost.errors import EnvhostError
from envhost.traces import Conversation
from envhost_cli.episodes.lines import Data
from envhost_cli.episodes.traced import LeftOut, conversations_of, fork_point, fork_step, group_of, training_facts
from envhost_cli.errors import say
from envhost_store.replays import canonical

_SHARED = ("env", "env_version", "task", "split", "seed")
_EACH = ("episode_id", "score", "reward")


class _Entrant(NamedTuple):
    rank: tuple[float, float]
    episode_id: str


class _Key(NamedTuple):
    group: str
    after_step: int | None
    prompt: bytes
    """Episodes that were put to the model in different words make no pair."""
    stopped_at: int | None
    """An unfinished episode is compared only with those that stopped at the same step."""


@dataclass(slots=True)
class _Contest:
    best: _Entrant
    worst: _Entrant


class Pairs:
    def __init__(
        self,
        transport: Transport,
    ) -> None:
        self.left_out = Counter[str]()
        """How many groups gave no pair, for each reason."""
        self._transport = transport
        self._contests: dict[_Key, _Contest] = {}
        self._forked_at: defaultdict[str, set[int]] = defaultdict(set)
        self._has_warned = False

    def note(self, episode: Data) -> None:
        """Enter an episode in its group, and among its own forks, which are newer and so came first."""
        if step := fork_step(episode):
            self._forked_at[episode["parent"]["episode_id"]].add(step)
        self._enter(episode, group_of(episode), step or None)
        for step in self._forked_at.pop(episode["episode_id"], ()):
            with contextlib.suppress(LeftOut):
                self._enter(episode, fork_point(episode["episode_id"], step), step)
        if "envhost.fork" in episode["labels"] and not self._has_warned:
            self._has_warned = True
            say(f"some forks of {episode['env']} are unverified, so a pair may be of two games; --no-forks omits them")

    def _enter(self, episode: Data, group: str, after_step: int | None) -> None:
        first, about = conversations_of(episode, after_step)[0], training_facts(episode)
        prompt = hashlib.sha256(_gist(first, first.replies[0].index).encode()).digest()
        stopped_at = None if episode["status"] in ("finished", "truncated") else len(episode["steps"])
        entrant = _Entrant((round(about["score"] or 0, 9), round(about["reward"], 9)), episode["episode_id"])
        if contest := self._contests.get(key := _Key(group, after_step, prompt, stopped_at)):
            contest.best, contest.worst = max(contest.best, entrant), min(contest.worst, entrant)
        else:
            self._contests[key] = _Contest(entrant, entrant)

    async def lines(self) -> AsyncIterator[Data]:
        for key, contest in self._contests.items():
            try:
                if contest.best.rank == contest.worst.rank:
                    raise LeftOut("no two episodes with the same start and prompt had different results")
                best, worst = [await self._fetch(each.episode_id) for each in (contest.best, contest.worst)]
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
    for (better, at), (worse, there) in zip(_replies(best, key), _replies(worst, key), strict=False):
        if _gist(better, at) != _gist(worse, there):
            break
        if _gist(better, at + 1) != _gist(worse, there + 1):
            facts = {"chosen": training_facts(best), "rejected": training_facts(worst)}
            line = {name: facts["chosen"][name] for name in _SHARED} | {"group": key.group}
            line |= {f"{side}_{name}": about[name] for side, about in facts.items() for name in _EACH}
            line |= {"prompt": better.messages[:at], "tools": better.tools or []}
            return line | {"chosen": _rest(better, at), "rejected": _rest(worse, there)}
    raise LeftOut("the best and the worst episode never gave different replies to one prompt")


def _replies(episode: Data, key: _Key) -> Iterator[tuple[Conversation, int]]:
    found = [(it.step, each, it.index) for each in conversations_of(episode, key.after_step) for it in each.replies]
    return ((conversation, index) for _, conversation, index in sorted(found, key=lambda each: each[0]))


def _rest(conversation: Conversation, start: int) -> Sequence[Data]:
    return conversation.messages[start : conversation.replies[-1].index + 1]


def _gist(conversation: Conversation, stop: int) -> str:
    """The tools and the first messages, without the ids that a server makes up for tool calls."""
    messages: list[Any] = []
    for message in conversation.messages[:stop]:
        calls = message.get("tool_calls")
        if isinstance(calls, list):
            message = message | {
                "tool_calls": [each | {"id": ""} if isinstance(each, dict) else each for each in calls]
            }
        messages.append(message | {"tool_call_id": ""})
    return canonical([conversation.tools, messages])
