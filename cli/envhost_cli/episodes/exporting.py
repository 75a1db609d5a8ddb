"""Writes episodes as JSON Lines, one page at a time, and reports which episodes it left out."""

from collections import Counter
from collections.abc import AsyncIterator
from typing import BinaryIO

from envhost.client.transport import Transport, route
from envhost.wire import encode
from envhost_cli.episodes import traced
from envhost_cli.episodes.chats import Chats
from envhost_cli.episodes.lines import Data, trajectory
from envhost_cli.episodes.listing import connected, pages
from envhost_cli.episodes.pairs import Pairs
from envhost_cli.errors import say
from envhost_cli.terminal import counted

_UNITS = {"sft": "conversation", "rl": "sequence", "dpo": "pair"}


async def export(url: str | None, query: Data, form: str, out: BinaryIO) -> list[str]:
    """Write the matching episodes, and return messages about what was written and what was left out."""
    count, left_out = 0, Counter[str]()
    async with connected(url) as transport:
        pairs = Pairs(transport)
        async for line in _lines(transport, query, form, pairs, left_out):
            out.write(encode(line) + b"\n")
            count += 1
        if not (count or left_out or pairs.left_out):
            if reason := await _why_none(transport, query):
                say(reason)
        elif query["status"] == ["finished", "truncated"] and await _has_abandoned(transport, query):
            say("episodes that were left before their end, such as forfeits, are exported only with --status abandoned")
    reasons = [f"left out {counted(number, 'episode')}: {reason}" for reason, number in left_out.most_common()]
    reasons += [f"no pair from {counted(number, 'group')}: {why}" for why, number in pairs.left_out.most_common()]
    return [*reasons, f"exported {counted(count, _UNITS.get(form, 'episode'))}"]


async def _lines(
    transport: Transport, query: Data, form: str, pairs: Pairs, left_out: Counter[str]
) -> AsyncIterator[Data]:
    chats = Chats(transport, (await transport.request("GET", route("envs")))["envs"] if form == "chat" else [])
    async for page in pages(transport, query | {"full": True}):
        episodes = list(filter(_is_intact, page))
        if form in ("trajectories", "chat"):
            for line in await chats.of(episodes) if form == "chat" else map(trajectory, episodes):
                yield line
            continue
        for episode in episodes:
            try:
                if form == "dpo":
                    pairs.add(episode)
                else:
                    for line in traced.sft(episode) if form == "sft" else traced.rl(episode):
                        yield line
            except traced.LeftOut as reason:
                left_out[str(reason)] += 1
    async for line in pairs.lines():
        yield line


async def _why_none(transport: Transport, query: Data) -> str | None:
    """Explain an empty export. For example, an OpenEnv server may never score its episodes, or never end them."""
    wider = {name: value for name, value in query.items() if name not in ("min_score", "max_score")}
    if found := await anext(pages(transport, wider)):
        if wider == query or any(each["score"] is not None for each in found):
            return None
        return (
            f"the episodes of {', '.join(sorted({each['env'] for each in found}))} have no score, so --min-score and "
            "--max-score leave them all out; filter the lines by their `reward`, or give the environment a `score` "
            "range, which scores the episodes that are played from then on"
        )
    if await _has_abandoned(transport, wider):
        return (
            "the episodes that match were left before their end; export them with --status abandoned, "
            "or if the environment never ends, give it `max_steps`"
        )
    names = [each["name"] for each in (await transport.request("GET", route("envs")))["envs"]]
    if "env" in query and query["env"] not in names:
        return f"no episode matches, and the service hosts no {query['env']!r}; it has {', '.join(names) or 'none'}"
    if any(each.startswith("run=suite-") for each in query.get("label", ())):
        return (
            "in a run of several environments, episodes carry the id of their own environment's run, as in its report"
        )
    return None


async def _has_abandoned(transport: Transport, query: Data) -> bool:
    return bool(await anext(pages(transport, query | {"status": ["abandoned"]})))


def _is_intact(episode: Data) -> bool:
    """Whether the episode can be trusted. The gateway replaces a damaged step with a placeholder that has no action."""
    if any(step["action"] is None and step["metadata"] == {"damaged": True} for step in episode["steps"]):
        fault = "a stored step of it is damaged"
    elif (mismatch := episode.get("mismatch")) and mismatch["repeatable"]:
        fault = f"two replays agree that step {mismatch['step']} should have had another outcome"
    else:
        return True
    say(f"episode {episode['episode_id']} is left out, because {fault}")
    return False
