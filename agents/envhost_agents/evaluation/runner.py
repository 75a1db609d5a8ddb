"""Runs an evaluation: plays the episodes that are still due, several at a time, and writes the report."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from envhost import AsyncClient
from envhost.description import Description
from envhost.environment import AnyEnvironment
from envhost.tools.calling import acts_by_tools
from envhost_agents.evaluation import markdown
from envhost_agents.evaluation.compliance import Compliance, check_compliance
from envhost_agents.evaluation.folder import READABLE_REPORT, REPORT, Folder
from envhost_agents.evaluation.ledger import Ledger, Played
from envhost_agents.evaluation.model import EvaluatedModel, ModelAgent
from envhost_agents.evaluation.player import Player
from envhost_agents.evaluation.policies import Agent, OracleAgent, RandomAgent
from envhost_agents.evaluation.report import Report, Status, Summary, summarise
from envhost_agents.evaluation.settings import EvaluationError, Settings, Slot
from envhost_agents.runs import require_task

MOST_FAILURES_IN_A_ROW = 20
STOP_POLL_S = 0.2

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
    """Play the episodes of `settings`, and record them as a run of the gateway.

    Calling it again with the same `run_id` or `folder` resumes: finished episodes stay, ones under way go on from
    their last step, and failed ones are tried again. A `folder` also gets the report and the model's replies.
    The oracle needs `local`, a copy of the environment. `model_key` defaults to OPENAI_API_KEY or HF_TOKEN.
    `should_stop` is asked five times a second. `on_episode` hears of every episode, earlier ones first.
    """
    if concurrency < 1:
        raise EvaluationError("concurrency must be at least 1")
    env = await client.env(settings.env)
    settings = settings.planned_for(env)
    _require_playable(settings, env, local)
    settings = _with_history(settings, env)
    for warning in env.warnings:
        log.warning("%s", warning)
    async with contextlib.AsyncExitStack() as stack:
        files = Folder(folder) if folder else None
        if files:
            stack.callback(files.release)
        ledger = Ledger(client, settings, env, files)
        player = Player(client, settings, env, ledger, _agents(client, settings, env, ledger, local, model_key, stack))
        compliance = await check_compliance(client, env.name)
        await ledger.open(run_id)
        status: Status = "failed"
        try:
            status = await _play_all(player, concurrency, should_stop, on_episode)
        except asyncio.CancelledError:
            status = "stopped"
            raise
        finally:
            report = _report(settings, env, ledger, status, compliance)
            if files:
                files.write(REPORT, report.model_dump_json(indent=2) + "\n")
                files.write(READABLE_REPORT, markdown.whole(report))
            await ledger.close(report.status, report.model_dump(mode="json", exclude={"settings", "seeds", "results"}))
        return report


def _with_history(settings: Settings, env: Description) -> Settings:
    """A tool's result does not repeat the task, so by default a model sees the whole of such an episode."""
    if settings.model is None or "history" in settings.model.model_fields_set or not acts_by_tools(env):
        return settings
    model = settings.model.model_copy(update={"history": env.max_steps or settings.max_steps})
    return settings.model_copy(update={"model": model})


def _require_playable(settings: Settings, env: Description, local: AnyEnvironment | None) -> None:
    for task in settings.tasks:
        require_task(env, task, EvaluationError)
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
    ledger: Ledger,
    local: AnyEnvironment | None,
    model_key: str | None,
    stack: contextlib.AsyncExitStack,
) -> Callable[[Slot, str], Agent]:
    """What makes the policy for an episode, given its slot and its session's id."""
    if settings.model:
        model = EvaluatedModel(settings.model, env, model_key)
        stack.push_async_callback(model.close)
        return lambda slot, session: ModelAgent(model, client, env, slot, functools.partial(ledger.note_reply, session))
    if settings.policy == "oracle" and local:
        return lambda slot, session: OracleAgent(local, settings, slot)
    return lambda slot, session: RandomAgent(env, slot)


async def _play_all(
    player: Player, concurrency: int, should_stop: Callable[[], bool], on_episode: Callable[[Played], None]
) -> Status:
    kept = {index: played for index, played in player.ledger.played.items() if played.status != "failed"}
    for played in kept.values():
        on_episode(played)
    due = (index for index in range(player.settings.episodes) if index not in kept)
    failures = 0

    async def work() -> None:
        nonlocal failures
        while failures < MOST_FAILURES_IN_A_ROW and (index := next(due, None)) is not None:
            played = await player.play(player.settings.slot(index))
            failures = failures + 1 if played.status == "failed" else 0
            on_episode(played)

    workers = {asyncio.create_task(work()) for _ in range(min(concurrency, player.settings.episodes))}
    try:
        running = workers
        while running and not should_stop():
            ended, running = await asyncio.wait(running, timeout=STOP_POLL_S, return_when=asyncio.FIRST_EXCEPTION)
            for worker in ended:
                worker.result()
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    if running:
        return "stopped"
    scored = any(played.status != "failed" for played in player.ledger.played.values())
    return "done" if scored and next(due, None) is None else "failed"


def _report(settings: Settings, env: Description, ledger: Ledger, status: Status, compliance: Compliance) -> Report:
    results = [ledger.played[index] for index in sorted(ledger.played)]
    tasks: list[str | None] = [*settings.tasks]
    if not tasks:  # The environment chose, and chose the same each time. Only episodes that began were told.
        tasks = [next((played.task for played in results if played.task), None)]
        results = [played.model_copy(update={"task": tasks[0]}) for played in results]
    samples = settings.samples_of_each()
    by_task = {
        task or "default": Summary(**summarise([each for each in results if each.task == task], env, samples))
        for task in tasks
    }
    return Report(
        **summarise(results, env, samples),
        run_id=ledger.run_id,
        status=status,
        env=env.name,
        env_version=env.version,
        began_on=None if ledger.began_on == env.version else ledger.began_on,
        envhost_version=_own_version(),
        settings=settings,
        adjusted=ledger.adjusted,
        seeds=sorted({played.seed for played in results}),
        compliance=compliance,
        warnings=env.warnings,
        by_task=by_task,
        results=results,
    )


def _own_version() -> str:
    try:
        return version("envhost")
    except PackageNotFoundError:
        return "unknown"
