"""Plays one episode through the gateway, from its start or from where an earlier process stopped."""

import asyncio
import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from envhost import AsyncClient, AsyncSession, EnvhostError, Result
from envhost.description import Description
from envhost.runs.evaluation import EvaluationError, Settings, Slot
from envhost.runs.played import Played
from envhost.third_party import visible_observation
from envhost_agents.crashes import Crash, crash_cause, lacks_credit, retry
from envhost_agents.evaluation.call_log import ActionRefused, CallLog
from envhost_agents.evaluation.policies import Agent, Data, Forfeit, Outage
from envhost_agents.evaluation.progress import Progress
from envhost_agents.evaluation.prompt import Unusable
from envhost_agents.runs import BAD_REQUEST, lowest_score


class _Stopped(Exception):
    """The run is stopping. The episode's session stays open, so that it can be resumed."""


@dataclass(frozen=True)
class Player:
    """Plays the episodes of one run. Once `stopping` is set, it starts no further step."""

    client: AsyncClient
    settings: Settings
    env: Description
    progress: Progress
    make_agent: Callable[[Slot, CallLog], Agent]
    stopping: asyncio.Event = field(default_factory=asyncio.Event)

    async def play(self, slot: Slot) -> Played | None:
        """Play or resume an episode, and record it in the run's progress. Return None if the run stops first."""
        if self.stopping.is_set():
            return None
        tries = self.progress.next_try(slot.index)
        played = Played(index=slot.index, task=slot.task, seed=slot.seed, status="failed", tries=tries)
        calls = CallLog(self.progress, slot.index)
        agent = self.make_agent(slot, calls)
        session = None
        try:
            session = await self._session(slot, self.progress.session_id(slot.index))
            await self._finish(session, agent, calls, played)
        except _Stopped:
            return None
        except (Outage, EnvhostError) as error:
            if isinstance(error, EnvhostError):
                _raise_if_fatal(error, is_reset=session is None)
            played.reason = str(error)
        finally:
            if session:
                await calls.store_last(session)
        played = await self.progress.add(played)
        if session:
            with contextlib.suppress(EnvhostError):
                await session.close(forfeit=_forfeit_cause(played))
        return played

    async def _session(self, slot: Slot, session_id: str) -> AsyncSession:
        if self.progress.resumed:
            try:
                return await self.client.resume(session_id)
            except EnvhostError as error:
                if error.code != "not_found":
                    raise
        # On a public service, labels are public, and the run's id would reveal the ids of its sessions.
        run = {} if self.progress.record.is_forbidden else {"run": self.progress.run_id}
        return await self.client.create(
            self.env.name,
            session_id=session_id,
            task=slot.task,
            split=self.settings.split,
            seed=slot.seed,
            options=self.settings.options,
            labels={**run, "policy": self.settings.policy},
        )

    async def _finish(self, session: AsyncSession, agent: Agent, calls: CallLog, played: Played) -> None:
        played.episode_id = session.result.episode_id
        episode = await self.client.episode(played.episode_id)
        played.task, calls.earlier = episode.task, [step.trace for step in episode.steps]
        if not self.env.understands(episode.env_version):
            raise EvaluationError(f"{self.env.name} went from version {self.env.version} to {episode.env_version}")
        self._require_planned_data(episode.task, episode.data_digest)
        if len(episode.steps) - 1 != session.result.step:  # The killed process's last step just committed.
            await session.refresh()
        observations = [visible_observation(self.env, step.observation, step.metadata) for step in episode.steps]
        actions = [step.action or {} for step in episode.steps[1:]]
        rewards = [step.reward or 0.0 for step in episode.steps[1:]]
        try:
            while not session.result.done:
                if len(actions) >= self.settings.max_steps:
                    advice = "" if self.env.max_steps else "; set the environment's max_steps to end it there"
                    raise Forfeit(f"not done after {len(actions)} steps{advice}")
                if self.stopping.is_set():
                    raise _Stopped
                action, result = await self._step(session, agent, calls, observations, actions)
                actions.append(action)
                observations.append(visible_observation(self.env, result.observation, result.metadata))
                rewards.append(result.reward or 0.0)
                played.steps = result.step
            played.status, played.score, played.success = "finished", session.result.score, session.result.success
        except (Forfeit, Crash) as fault:
            rewards.append(await session.forfeit())
            played.status = "crashed" if isinstance(fault, Crash) else "forfeited"
            played.score, played.reason = lowest_score(self.env), str(fault)
            played.success = None if played.score is None else False
        played.steps, played.reward = len(actions), math.fsum(rewards)
        played.counts = _counts(self.env, session.result.metadata)

    def _require_planned_data(self, task: str | None, digest: str | None) -> None:
        """Raise if the data set differs from the planned one, because a seed would then select another row."""
        planned = self.settings.datasets.get(task or "")
        if planned and planned.digest != digest:
            raise EvaluationError(f"the data set of the task {task} changed during the run; start a new one")
        if not planned and (digest or (self.settings.datasets and not self.settings.tasks)):
            raise EvaluationError(f"{self.env.name} chose the task {task}, and not its first; name it with --task")

    async def _step(
        self, session: AsyncSession, agent: Agent, calls: CallLog, observations: list[Data], actions: list[Data]
    ) -> tuple[Data, Result]:
        refusal = None
        while True:
            try:
                action = await agent.act(observations, actions, refusal)
                await self.progress.record.commit()
                return action, await retry(functools.partial(calls.step, session, action))
            except Unusable as fault:
                refusal = str(fault)
                await calls.store(session)
            except ActionRefused as refused:
                refusal = str(refused)


def _forfeit_cause(played: Played) -> str | None:
    if played.status == "crashed":
        return crash_cause(played.reason)
    return played.reason if played.status == "forfeited" else None


def _counts(env: Description, metadata: dict[str, Any]) -> dict[str, float]:
    return {name: float(metadata[name]) for name in env.counts if isinstance(metadata.get(name), int | float)}


def _raise_if_fatal(error: EnvhostError, is_reset: bool) -> None:
    """End the run if the error would also fail every other episode."""
    if isinstance(error, EvaluationError) or (is_reset and error.code in BAD_REQUEST):
        raise error
    if lacks_credit(error):
        raise EvaluationError(f"add credit, then resume the run: {error.message}") from None
