"""The format `chat`: conversations that are rebuilt from an episode's observations and actions."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from envhost.client.channel import MAX_OPS
from envhost.client.transport import Transport, route
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.third_party import visible_observation
from envhost.wire import encode
from envhost_agents.evaluation.prompt import system_prompt
from envhost_cli.episodes.lines import Data, facts, text, version_of
from envhost_cli.errors import say

_RENDERED_BYTES = 4 << 20


class Chats:
    """Builds conversations with the prompts of `envhost eval`, so that a model is tuned on what it will be shown."""

    def __init__(self, transport: Transport, envs: list[Data]) -> None:
        self._transport = transport
        self._envs = {env["name"]: Description.model_validate(env) for env in envs}
        self._prompts = {name: system_prompt(env) for name, env in self._envs.items()}
        self._gone: set[tuple[str, str]] = set()

    async def of(self, episodes: list[Data]) -> list[Data]:
        """Return a line for each episode. Episodes with no action are skipped, since there is nothing to learn."""
        episodes = [each for each in episodes if len(each["steps"]) > 1]
        observations: dict[tuple[str, str], list[Data]] = defaultdict(list)
        for episode in episodes:
            env = self._envs.get(episode["env"])
            for step in episode["steps"][:-1]:
                shown = visible_observation(env, step["observation"], step["metadata"]) if env else step["observation"]
                observations[version_of(episode, step)].append(shown)
        texts = {version: iter(await self._render(version, some)) for version, some in observations.items()}
        return [
            facts(each) | {"rendered": self._is_rendered(each), "messages": self._messages(each, texts)}
            for each in episodes
        ]

    def _is_rendered(self, episode: Data) -> bool:
        return self._gone.isdisjoint(version_of(episode, step) for step in episode["steps"][:-1])

    def _messages(self, episode: Data, texts: dict[tuple[str, str], Iterator[str]]) -> list[Data]:
        prompt = self._prompts.get(episode["env"])
        messages = [{"role": "system", "content": prompt}] if prompt else []
        for before, step in pairwise(episode["steps"]):
            messages.append({"role": "user", "content": next(texts[version_of(episode, before)])})
            messages.append({"role": "assistant", "content": json.dumps(step["action"], ensure_ascii=False)})
        return messages

    async def _render(self, version: tuple[str, str], observations: list[Data]) -> list[str]:
        if version not in self._gone:
            path, texts = route("envs", version[0], "render"), []
            try:
                for some in _batches(observations):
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
        return list(map(text, observations))


def _batches(observations: list[Data]) -> Iterator[list[Data]]:
    """Split the observations into lists that each fit in one request."""
    start = size = 0
    for stop, observation in enumerate(observations, 1):
        size += len(encode(observation))
        if size >= _RENDERED_BYTES or stop - start == MAX_OPS or stop == len(observations):
            yield observations[start:stop]
            start, size = stop, 0
