"""Plays one episode through the gateway. Its session's id follows from the run, so a resumed run finds it again."""

import contextlib
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envhost import AsyncClient, AsyncSession, EnvhostError, Result
from envhost.calls.failures import NO_CREDIT
from envhost.description import Description
from envhost.foreign import observed
from envhost_agents.evaluation.ledger import Ledger, Played
from envhost_agents.evaluation.policies import Agent, Data, Forfeit, Outage
from envhost_agents.evaluation.settings import EvaluationError, Settings, Slot
from envhost_agents.runs import BAD_ACTION, BAD_REQUEST, forfeit_reward, lowest_score


@dataclass(frozen=True)
class Player:
    client: AsyncClient
    settings: Settings
    env: Description
    ledger: Ledger
    make_agent: Callable[[Slot, str], Agent]

    async def play(self, slot: Slot) -> Played:
        """Play the episode, or the rest of it, and enter it in the ledger."""
        earlier = self.ledger.played.get(slot.index)
        tries = earlier.tries + 1 if earlier else 1
        session_id = f"eval-{hashlib.sha256(self.ledger.run_id.encode()).hexdigest()[:24]}-{slot.index}-{tries}"
        played = Played(index=slot.index, task=slot.task, seed=slot.seed, status="failed", tries=tries)
        agent = self.make_agent(slot, session_id)
        session = None
        try:
            session = await self._session(slot, session_id)
            await self._finish(session, agent, played)
        except (Outage, EnvhostError) as error:
            unusable = session is None and isinstance(error, EnvhostError) and error.code in BAD_REQUEST
            if unusable or isinstance(error, EvaluationError):
                raise
            if isinstance(error, EnvhostError) and NO_CREDIT in error.message:  # A model that the environment calls.
                raise EvaluationError(f"add credit, then resume the run: {error.message}") from None
            played.reason = str(error)
        played = played.model_copy(update=self.ledger.usage.pop(session_id, {}))
        await self.ledger.add(played)
        if session:
            with contextlib.suppress(EnvhostError):
                await session.close()
        return played

    async def _session(self, slot: Slot, session_id: str) -> AsyncSession:
        if self.ledger.resumed:
            try:
                return await self.client.resume(session_id)
            except EnvhostError as error:
                if error.code != "not_found":
                    raise
        self.ledger.usage.pop(session_id, None)
        # Anybody with a link reads a public episode's labels, and the ids of a run's sessions follow from its own.
        run = {} if self.ledger.is_visitor else {"run": self.ledger.run_id}
        return await self.client.create(
            self.env.name,
            session_id=session_id,
            task=slot.task,
            split=self.settings.split,
            seed=slot.seed,
            options=self.settings.options,
            labels={**run, "policy": self.settings.policy},
        )

    async def _finish(self, session: AsyncSession, agent: Agent, played: Played) -> None:
        played.episode_id = session.result.episode_id
        episode = await self.client.episode(played.episode_id)
        played.task = episode.task
        if not self.env.understands(episode.env_version):
            raise EvaluationError(f"{self.env.name} went from version {self.env.version} to {episode.env_version}")
        self._require_planned_data(episode.task, episode.data_digest)
        if len(episode.steps) - 1 != session.result.step:  # A step of the process that was killed landed just now.
            await session.refresh()
        observations = [observed(self.env, step.observation, step.metadata) for step in episode.steps]
        actions = [step.action or {} for step in episode.steps[1:]]
        rewards = [step.reward or 0.0 for step in episode.steps[1:]]
        try:
            while not session.result.done:
                if len(actions) >= self.settings.max_steps:
                    advice = "" if self.env.max_steps else "; set the environment's max_steps to end it there"
                    raise Forfeit(f"not done after {len(actions)} steps{advice}")
                action, result = await self._step(session, agent, observations, actions)
                actions.append(action)
                observations.append(observed(self.env, result.observation, result.metadata))
                rewards.append(result.reward or 0.0)
                played.steps = result.step
            played.status, played.score, played.success = "finished", session.result.score, session.result.success
        except Forfeit as forfeit:
            rewards.append(forfeit_reward(self.env))
            played.status, played.score, played.reason = "forfeited", lowest_score(self.env), str(forfeit)
            played.success = None if played.score is None else False
        played.steps, played.reward = len(actions), math.fsum(rewards)
        played.counts = _counts(self.env, session.result.metadata)

    def _require_planned_data(self, task: str | None, digest: str | None) -> None:
        """With other rows than the plan counted on, a seed would name another question."""
        planned = self.settings.datasets.get(task or "")
        if planned and planned.digest != digest:
            raise EvaluationError(f"the data set of the task {task} changed during the run; start a new one")
        if not planned and (digest or (self.settings.datasets and not self.settings.tasks)):
            raise EvaluationError(f"{self.env.name} chose the task {task}, and not its first; name it with --task")

    async def _step(
        self, session: AsyncSession, agent: Agent, observations: list[Data], actions: list[Data]
    ) -> tuple[Data, Result]:
        refusal = None
        while True:
            action = await agent.act(observations, actions, refusal)
            try:
                return action, await session.step(action)
            except EnvhostError as error:
                if error.code not in BAD_ACTION:
                    raise
                refusal = error.message


def _counts(env: Description, metadata: dict[str, Any]) -> dict[str, float]:
    return {name: float(metadata[name]) for name in env.counts if isinstance(metadata.get(name), int | float)}
