"""Writes episodes as JSON Lines, a page at a time.

Every line has the same fields and types, whatever its environment, because data-set loaders guess a schema from the
first lines. So whatever an environment shapes is JSON text, and a missing text is empty.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, BinaryIO

from envhost.client.channel import MOST_OPS
from envhost.client.transport import Transport, route
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.foreign import observed
from envhost.wire import encode
from envhost_agents.evaluation.prompt import system_prompt
from envhost_cli.episodes.listing import connected, pages
from envhost_cli.errors import say

Data = dict[str, Any]

_RENDERED_BYTES = 4 << 20


async def export(url: str | None, query: Data, chat: bool, out: BinaryIO) -> int:
    """Write the episodes that match, and return the number of lines written."""
    count = 0
    async with connected(url) as transport:
        chats = _Chats(transport, (await transport.request("GET", route("envs")))["envs"])
        async for episodes in pages(transport, query | {"full": True}):
            whole = list(filter(_is_sound, episodes))
            for line in await chats.of(whole) if chat else map(_trajectory, whole):
                out.write(encode(line) + b"\n")
                count += 1
        if not count and (reason := await _why_none(transport, query)):
            say(reason)
    return count


async def _why_none(transport: Transport, query: Data) -> str | None:
    """Somebody else's server may give no episode a score, or end none, so that the usual filters match nothing."""
    wider = {name: value for name, value in query.items() if name not in ("min_score", "max_score")}
    if found := await anext(pages(transport, wider)):
        if wider == query or any(each["score"] is not None for each in found):
            return None
        return (
            f"the episodes of {', '.join(sorted({each['env'] for each in found}))} have no score, so --min-score and "
            "--max-score leave them all out; filter the lines by their `reward`, or give the environment a `score` "
            "range, which scores the episodes that are played from then on"
        )
    if await anext(pages(transport, wider | {"status": ["abandoned"]})):
        return (
            "the episodes that match were left before their end; export them with --status abandoned, "
            "or if the environment never ends, give it `max_steps`"
        )
    return None


def _is_sound(episode: Data) -> bool:
    """A step whose record is damaged comes as a stand-in, with no action."""
    if any(step["action"] is None and step["metadata"] == {"damaged": True} for step in episode["steps"]):
        fault = "a stored step of it is damaged"
    elif (mismatch := episode.get("mismatch")) and mismatch["repeatable"]:
        fault = f"two replays agree that step {mismatch['step']} should have had another outcome"
    else:
        return True
    say(f"episode {episode['episode_id']} is left out, because {fault}")
    return False


def _text(value: Any) -> str:
    return encode(value).decode()


def _facts(episode: Data) -> Data:
    same = ("episode_id", "env", "env_version", "split", "seed", "status", "score", "success")
    parent = episode["parent"] or {"episode_id": "", "step": 0}
    grades = [
        {name: grade[name] for name in ("grader", "version", "status", "value", "reason", "details")}
        for grade in episode["grades"]
    ]
    return {
        **{name: episode[name] for name in same},
        "code_digest": ",".join(dict.fromkeys(filter(None, (step.get("code_digest") for step in episode["steps"])))),
        "task": episode["task"] or "",
        "reward": float(sum(step["reward"] for step in episode["steps"] if step["reward"] is not None)),
        "parent_id": parent["episode_id"],
        "parent_step": parent["step"],
        "labels": _text(episode["labels"]),
        "grades": _text(grades),
    }


def _trajectory(episode: Data) -> Data:
    steps = [
        {"step": step["step"], "reward": step["reward"], "env_version": _version(episode, step)[1]}
        | {name: _text(step[name]) for name in ("action", "observation", "metadata")}
        | {"calls": _text(step.get("calls", []))}
        for step in episode["steps"]
    ]
    return _facts(episode) | {"options": _text(episode["options"]), "steps": steps}


class _Chats:
    """Conversations in the words that `envhost eval` uses, so that a model is tuned on what it will be shown."""

    def __init__(self, transport: Transport, envs: list[Data]) -> None:
        self._transport = transport
        self._envs = {env["name"]: Description.model_validate(env) for env in envs}
        self._prompts = {name: system_prompt(env) for name, env in self._envs.items()}
        self._gone: set[tuple[str, str]] = set()

    async def of(self, episodes: list[Data]) -> list[Data]:
        """An episode with no action has nothing to learn from, and is left out."""
        episodes = [each for each in episodes if len(each["steps"]) > 1]
        observations: dict[tuple[str, str], list[Data]] = defaultdict(list)
        for episode in episodes:
            env = self._envs.get(episode["env"])
            for step in episode["steps"][:-1]:
                shown = observed(env, step["observation"], step["metadata"]) if env else step["observation"]
                observations[_version(episode, step)].append(shown)
        texts = {version: iter(await self._render(version, some)) for version, some in observations.items()}
        return [
            _facts(each) | {"rendered": self._is_rendered(each), "messages": self._messages(each, texts)}
            for each in episodes
        ]

    def _is_rendered(self, episode: Data) -> bool:
        return self._gone.isdisjoint(_version(episode, step) for step in episode["steps"][:-1])

    def _messages(self, episode: Data, texts: dict[tuple[str, str], Iterator[str]]) -> list[Data]:
        prompt = self._prompts.get(episode["env"])
        messages = [{"role": "system", "content": prompt}] if prompt else []
        for before, step in pairwise(episode["steps"]):
            messages.append({"role": "user", "content": next(texts[_version(episode, before)])})
            messages.append({"role": "assistant", "content": json.dumps(step["action"], ensure_ascii=False)})
        return messages

    async def _render(self, version: tuple[str, str], observations: list[Data]) -> list[str]:
        if version not in self._gone:
            path, texts = route("envs", version[0], "render"), []
            try:
                for some in _portions(observations):
                    body = {"observations": some, "version": version[1]}
                    texts += (await self._transport.request("POST", path, body))["rendered"]
                return texts
            except EnvhostError as error:
                if error.code not in ("version_gone", "not_found"):
                    raise
            self._gone.add(version)
            say(
                f"{' '.join(version)} is no longer served, so its observations are written as JSON, in lines whose "
                f'`rendered` is false; for text, add "{version[1]}" to the environment\'s `earlier_versions`'
            )
        return list(map(_text, observations))


def _version(episode: Data, step: Data) -> tuple[str, str]:
    """The environment and the version that ran a step. An older gateway states only the episode's."""
    return episode["env"], step.get("env_version") or episode["env_version"]


def _portions(observations: list[Data]) -> Iterator[list[Data]]:
    """Split the observations into lists that each fit in one request."""
    start = size = 0
    for stop, observation in enumerate(observations, 1):
        size += len(encode(observation))
        if size >= _RENDERED_BYTES or stop - start == MOST_OPS or stop == len(observations):
            yield observations[start:stop]
            start, size = stop, 0
