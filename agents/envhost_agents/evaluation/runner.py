"""Runs an evaluation: plays the remaining episodes concurrently, and writes the report."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Callable
from pathlib import Path

from envhost import AsyncClient
from envhost.description import Description
from envhost.environment import AnyEnvironment
from envhost.runs.evaluation import EvaluationError, Settings, Slot
from envhost.runs.played import Played
from envhost.runs.report import REPORT, Report, Status
from envhost.tools.calling import acts_by_tools
from envhost_agents.evaluation import markdown
from envhost_agents.evaluation.call_log import CallLog
from envhost_agents.evaluation.compliance import check_compliance
from envhost_agents.evaluation.folder import READABLE_REPORT, Folder
from envhost_agents.evaluation.player import Player
from envhost_agents.evaluation.policies import Agent, OracleAgent, RandomAgent
from envhost_agents.evaluation.progress import Progress
from envhost_agents.evaluation.summaries import make_report

MAX_FAILURES_IN_A_ROW = 20
STOP_POLL_S = 0.2
STOP_GRACE_S = 10.0
"""How long a stopping run waits for open requests. Their replies are still counted and played."""

log = logging.getLogger("envhost.evaluation")


async def evaluate(
    client: AsyncClient,
    settings: Settings,
    *,
    run_id: str | None = None,
    folder: Path | None = None,
    concurrency: int = 8,
    local: AnyEnvironment | None = None,
    model_key: str | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    on_episode: Callable[[Played], None] = lambda played: None,
) -> Report:
    """Evaluate a policy on a hosted environment, and record the evaluation as a run on the gateway.

    Call it again with the same `run_id` or `folder` to resume. Finished, forfeited and crashed episodes are kept.
    Episodes that were in progress continue from their last step, and failed episodes start again.

    Args:
        client: The connection to the gateway.
        settings: What to play, and with which policy.
        run_id: The run's id. By default, it is read from `folder`, or is generated.
        folder: A folder for the report, the model's replies and the progress. Without it, the run is stored only on the
            gateway.
        concurrency: How many episodes to play at once.
        local: An instance of the environment, which the `oracle` policy requires.
        model_key: The key for the model's server. The default is `OPENAI_API_KEY` or `HF_TOKEN`.
        should_stop: A function that is called five times a second. The run stops when it returns true.
        on_episode: A function that is called with each ended episode, starting with those from before a resume.

    Returns:
        The report. Check its `status`, because a run that stops or meets outages also returns a report.

    Raises:
        EvaluationError: The settings do not fit the environment or the run being resumed, or the model's server is
            configured wrongly or has no credit.
        EnvhostError: The gateway is unreachable or does not host the environment, or it refuses every reset.

    Example:
        ```python
        async with AsyncClient() as client:
            report = await evaluate(client, Settings(env="cloudarena", policy="random", episodes=10))
        print(report.mean_score, report.ci95)
        ```
    """
    if concurrency < 1:
        raise EvaluationError("concurrency must be at least 1")
    env = await client.env(settings.env)
    settings = settings.planned_for(env)
    require_playable(settings, env, local)
    settings = _with_history(settings, env)
    for warning in env.warnings:
        log.warning("%s", warning)
    if settings.model and env.foreign and not env.max_steps:
        log.warning(
            "%s has no `max_steps`. If it never ends an episode, each one asks the model %s times (--max-steps).",
            env.name,
            f"{settings.max_steps:,}",
        )
    async with contextlib.AsyncExitStack() as stack:
        files = Folder(folder) if folder else None
        if files:
            stack.callback(files.release)
        progress = Progress(client, settings, env, files)
        player = Player(client, settings, env, progress, _agents(client, settings, env, local, model_key, stack))
        compliance = await check_compliance(client, env.name)
        await progress.open(run_id)
        status: Status = "failed"
        try:
            status = await _play_all(player, concurrency, should_stop, on_episode)
        except asyncio.CancelledError:
            status = "stopped"
            raise
        finally:
            report = make_report(settings, env, progress, status, compliance)
            if files:
                files.write(REPORT, report.model_dump_json(indent=2) + "\n")
                files.write(READABLE_REPORT, markdown.whole(report))
            summary = report.model_dump(mode="json", exclude={"settings", "seeds", "results"})
            await progress.record.close(report.status, summary)
        return report


def _with_history(settings: Settings, env: Description) -> Settings:
    """Keep the whole history by default in tool environments, because a tool's result does not repeat the task."""
    if settings.model is None or "history" in settings.model.model_fields_set or not acts_by_tools(env):
        return settings
    model = settings.model.model_copy(update={"history": env.max_steps or settings.max_steps})
    return settings.model_copy(update={"model": model})


def require_playable(settings: Settings, env: Description, local: AnyEnvironment | None) -> None:
    if settings.policy != "oracle":
        return
    if env.foreign:
        raise EvaluationError(f"{env.name} is an OpenEnv server, which has no oracle; choose another policy")
    if local is None:
        raise EvaluationError(f"the gateway serves no oracle, so it needs a copy of {env.name} in this process")
    if (local.name, local.version) != (env.name, env.version):
        raise EvaluationError(
            f"the gateway has {env.name} {env.version}, and the oracle here is that of {local.name} {local.version}"
        )
    here = {task.id: task.dataset.digest for task in local.tasks if task.dataset}
    if other := [task for task, data in settings.datasets.items() if here.get(task) != data.digest]:
        raise EvaluationError(f"the task {other[0]} has other rows here than on the gateway; restart {env.name} there")


def _agents(
    client: AsyncClient,
    settings: Settings,
    env: Description,
    local: AnyEnvironment | None,
    model_key: str | None,
    stack: contextlib.AsyncExitStack,
) -> Callable[[Slot, CallLog], Agent]:
    """Return a function that creates the policy's agent for an episode."""
    if settings.model:
        # These import aiohttp, which is slow.
        from envhost_agents.evaluation.model import EvaluatedModel
        from envhost_agents.evaluation.text_agent import TextAgent
        from envhost_agents.evaluation.tool_agent import ToolAgent

        model = EvaluatedModel(settings.model, env, model_key)
        stack.push_async_callback(model.close)
        return functools.partial(ToolAgent if settings.model.tool_calls else TextAgent, model, client, env)
    if settings.policy == "oracle" and local:
        return lambda slot, calls: OracleAgent(local, settings, slot)
    return lambda slot, calls: RandomAgent(env, slot)


async def _play_all(
    player: Player, concurrency: int, should_stop: Callable[[], bool], on_episode: Callable[[Played], None]
) -> Status:
    kept = {played.index: played for played in player.progress.results() if played.status != "failed"}
    for played in kept.values():
        on_episode(played)
    due = (index for index in range(player.settings.episodes) if index not in kept)
    has_score, failures = any(played.status != "crashed" for played in kept.values()), 0

    async def work() -> None:
        """Play episodes. Until one has a score, crashes count as failures, because any action might crash."""
        nonlocal has_score, failures
        while failures < MAX_FAILURES_IN_A_ROW and (index := next(due, None)) is not None:
            if (played := await player.play(player.settings.slot(index))) is None:
                return
            has_score |= played.status in ("finished", "forfeited")
            failures = failures + 1 if played.status == "failed" or not has_score else 0
            on_episode(played)

    workers = {asyncio.create_task(work()) for _ in range(min(concurrency, player.settings.episodes))}
    try:
        running = workers
        while running and not should_stop():
            running = await _wait(running, STOP_POLL_S)
        if running:
            player.stopping.set()
            await _wait(running, STOP_GRACE_S)
            return "stopped"
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return "done" if has_score and next(due, None) is None else "failed"


async def _wait(workers: set[asyncio.Task[None]], timeout: float) -> set[asyncio.Task[None]]:
    """Return the workers that are still running, or raise the error of a worker that failed."""
    ended, running = await asyncio.wait(workers, timeout=timeout, return_when=asyncio.FIRST_EXCEPTION)
    for worker in ended:
        worker.result()
    return running
