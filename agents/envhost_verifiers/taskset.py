"""A taskset with one task for each seed, and the loop that plays a task through the gateway."""

import asyncio
import functools
import itertools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import verifiers.v1 as vf

from envhost import Split
from envhost_agents.adapters.episodes import ChatEpisode, EpisodeSource

T = TypeVar("T")
_MAX_WAITING = 1024
"""This many rollouts can wait for the gateway at once, each on its own thread. Further rollouts queue."""


class HostedConfig(vf.TasksetConfig):  # type: ignore[misc]
    """The settings of `EpisodeSource`. The key comes from ENVHOST_API_KEY, because verifiers saves this to a file."""

    env: str = ""
    """This is required, but needs a default because verifiers first builds a configuration without arguments."""
    env_task: str | None = None
    """The environment's task. verifiers uses the name `task` for its own setting."""
    split: Split = "train"
    options: dict[str, Any] = {}
    labels: dict[str, str] = {}
    run: str = ""
    only_new: bool = False
    url: str | None = None
    deadline: float = EpisodeSource.deadline


class HostedData(vf.TaskData):  # type: ignore[misc]
    seed: int


class HostedTask(vf.Task[HostedData]):  # type: ignore[misc]
    pass


class HostedTaskset(vf.Taskset[HostedTask, HostedConfig]):  # type: ignore[misc]
    INFINITE = True

    def load(self) -> Iterator[HostedTask]:
        if not self.config.env:
            raise ValueError("name the hosted environment with --env.taskset.env")
        for seed in itertools.count():
            yield HostedTask(HostedData(name=f"{self.config.env}#{seed}", prompt=None, seed=seed), self.config.task)


class HostedEnvConfig(vf.EnvConfig):  # type: ignore[misc]
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    """The model runs no code, so it does not need the cloud sandboxes that verifiers would start by default."""


class HostedEnv(vf.Env[HostedEnvConfig]):  # type: ignore[misc]
    """Plays hosted episodes. An outage fails the rollout, which then has an error and no reward."""

    async def start(self) -> None:
        config = self.taskset.config
        settings = config.model_dump(exclude={*vf.TasksetConfig.model_fields, "env_task"})
        settings["run"] = config.run or config.labels.get("run") or os.environ.get("VF_RUN_ID", "")
        self._episodes = EpisodeSource(task=config.env_task, **settings)
        self._threads = ThreadPoolExecutor(_MAX_WAITING, "envhost-rollout")
        self._connection = await self._in_thread(lambda: self._episodes._connection)

    async def stop(self) -> None:
        await self._in_thread(self._episodes.close)
        self._threads.shutdown(wait=False)

    async def run_episode(self, *arguments: Any, **keywords: Any) -> Any:
        """Check for too many failures here, because an exception in `run` would only fail one more rollout."""
        self._connection.failures.raise_if_most_failed()
        return await super().run_episode(*arguments, **keywords)

    async def run(self, task: HostedTask, agents: Any) -> None:
        conversation, failure = ChatEpisode(self._episodes), None
        try:
            opening = functools.partial(conversation.open, instructions=task.data.system_prompt)
            system, first = await self._in_thread(opening, {"seed": task.data.seed})
            async with agents.agent.interaction(task.with_system_prompt(system["content"])) as interaction:
                observation, trace = first["content"], interaction.trace
                trace.info["episode_id"] = conversation.episode_id
                while observation is not None and not (segment := await interaction.turn(observation)).terminated:
                    observation = await self._in_thread(conversation.reply, segment.last_reply)
                if trace.errors:  # The model's own server can fail too.
                    failure = RuntimeError(trace.errors[-1].message)
                else:
                    trace.record_reward("envhost", await self._in_thread(conversation.reward))
                    trace.record_metrics(conversation.metrics())
        finally:
            await self._in_thread(conversation.close, failure)

    async def _in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)
