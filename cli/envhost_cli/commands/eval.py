"""`envhost eval` scores a policy through the gateway, on one environment or on several."""

import asyncio
import contextlib
import enum
import functools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from envhost.discovery import LoadError, folder_app, installed, load_environment, optional
from envhost.environment import AnyEnvironment
from envhost_cli.errors import CommandError
from envhost_cli.options import (
    DeadlineFlag,
    JsonFlag,
    OptionFlags,
    OutFlag,
    UrlFlag,
    hosted_env,
    read_options,
    run_folder,
    validate_flags,
)
from envhost_cli.signals import stop_on_signal

if TYPE_CHECKING:
    from collections.abc import Callable

    from envhost.description import Description
    from envhost_agents.evaluation import Report, Settings
    from envhost_agents.evaluation.suite import SuiteReport

MODEL = "The llm policy"


class Policy(enum.StrEnum):
    oracle = "oracle"
    random = "random"
    llm = "llm"


def _model_flag(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=MODEL, **more)


def evaluate(
    envs: Annotated[list[str], typer.Argument(help="The name of a hosted environment, or several.")],
    policy: Annotated[Policy, typer.Option(help="Who plays.")],
    url: UrlFlag = None,
    task: Annotated[list[str] | None, typer.Option(help="May be repeated. Default: the environment's choice.")] = None,
    all_tasks: Annotated[bool, typer.Option("--all-tasks", help="Spread the episodes over every task.")] = False,
    split: Annotated[str, typer.Option(help="train, validation or test.")] = "test",
    option: OptionFlags = None,
    episodes: Annotated[
        int | None,
        typer.Option(min=1, help="How many, for each environment.", show_default="each row of a data set, or else 20"),
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="Episodes of each scenario: the k of pass@k.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    max_steps: Annotated[int, typer.Option(min=1, help="A longer episode is forfeited.")] = 10_000,
    concurrency: Annotated[int, typer.Option(min=1, help="Episodes under way at once.")] = 8,
    deadline: DeadlineFlag = 300.0,
    out: OutFlag = None,
    source: Annotated[
        list[str] | None, typer.Option(help="The oracle's folder or MODULE:CLASS, if not installed. May be repeated.")
    ] = None,
    as_json: JsonFlag = False,
    model: Annotated[str | None, _model_flag("The model's name.", envvar="MODEL_NAME")] = None,
    base_url: Annotated[str | None, _model_flag("Its server.", envvar=["API_BASE_URL", "OPENAI_BASE_URL"])] = None,
    model_key: Annotated[str | None, _model_flag("Its key. Safer: OPENAI_API_KEY or HF_TOKEN.")] = None,
    temperature: Annotated[float | None, _model_flag("Default: 0, or 0.7 with --samples.")] = None,
    max_tokens: Annotated[int, _model_flag("The longest reply.")] = 2048,
    param: Annotated[list[str] | None, _model_flag("A request parameter; null removes one.", metavar="K=V")] = None,
    history: Annotated[int | None, _model_flag("Earlier steps in the prompt: 4, or all if it acts by tools.")] = None,
    only_new: Annotated[bool, _model_flag("Leave out of an observation what the one before it says.")] = False,
    repairs: Annotated[int, _model_flag("Chances to mend an unusable reply.")] = 2,
    constrain: Annotated[bool, _model_flag("Have the server hold replies to the action's schema.")] = False,
    tool_calls: Annotated[bool, _model_flag("Give the model the environment's tools, to call natively.")] = False,
    retries: Annotated[int, _model_flag("Further tries of a request that meets an outage.")] = 5,
    timeout: Annotated[float, _model_flag("Seconds to wait for one reply.")] = 300.0,
) -> None:
    """Play episodes through the gateway, and write a report. The exit status is 1 if the run is not done.

    With several environments, --task ENV:TASK and --option ENV:K=V apply to that one alone.
    """
    from envhost_agents.evaluation import Report, markdown

    if len(set(envs)) < len(envs):
        raise CommandError("an environment is named twice")
    if all_tasks and task:
        raise CommandError("give --task or --all-tasks, not both")
    fields: dict[str, Any] = {"policy": policy.value, "split": split, "samples": samples, "seed": seed}
    fields |= {"max_steps": max_steps} | ({"episodes": episodes} if episodes else {})
    if policy is Policy.llm:
        if not (model and base_url):
            raise CommandError("the llm policy needs --model and --base-url, or MODEL_NAME and API_BASE_URL")
        fields["model"] = {
            "name": model,
            "base_url": base_url,
            "temperature": (0.7 if samples > 1 else 0.0) if temperature is None else temperature,
            "max_tokens": max_tokens,
            "extra": read_options(param, "--param"),
            **({} if history is None else {"history": history}),
            "only_new": only_new,
            "repairs": repairs,
            "constrain": constrain,
            "tool_calls": tool_calls,
            "retries": retries,
            "timeout": timeout,
        }
    hosted = functools.cache(functools.partial(hosted_env, url, deadline))
    plans = [
        _plan(env, fields, None if all_tasks else _flags_for(env, envs, task), _flags_for(env, envs, option), hosted)
        for env in envs
    ]
    folder = run_folder(out, "eval", envs[0] if len(envs) == 1 else "suite")
    with contextlib.redirect_stdout(sys.stderr):
        oracles = [env for env in envs if policy is Policy.oracle and not hosted(env).foreign]
        local = _local_copies(oracles, source or [])
        print(f"Writing to {folder}. To resume, run the same command with --out {folder}", flush=True)
        with stop_on_signal() as stopping:
            more = {"concurrency": concurrency, "model_key": model_key, "should_stop": stopping.is_set}
            report = asyncio.run(_run(url, deadline, plans, folder, local, more))
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        print(markdown.headline(report) if isinstance(report, Report) else markdown.overview(report.by_env))
    print(f"Run {report.run_id} is {report.status}.", file=sys.stderr)
    raise typer.Exit(0 if report.status == "done" else 1)


def _flags_for(env: str, envs: list[str], values: list[str] | None) -> list[str]:
    """The values of a repeated flag that are for this environment, without its name, and those that name none."""
    others = tuple(f"{other}:" for other in envs if other != env)
    own = [value for value in values or () if not value.startswith(others)]
    return [value.removeprefix(f"{env}:") for value in own] if others else own


def _plan(
    env: str,
    fields: dict[str, Any],
    tasks: list[str] | None,
    options: list[str],
    hosted: "Callable[[str], Description]",
) -> "Settings":
    """One environment's settings, with all its tasks if `tasks` is None."""
    from envhost_agents.evaluation import Settings

    fields = fields | {
        "env": env,
        "options": read_options(options, schema=lambda: hosted(env).schemas.get("options", {})),
    }
    validate_flags(Settings, fields)
    fields["tasks"] = [each.id for each in hosted(env).tasks] if tasks is None else tasks
    return validate_flags(Settings, fields).planned_for(hosted(env))


def _local_copies(names: list[str], sources: list[str]) -> dict[str, AnyEnvironment]:
    """The environments whose oracles play. A lone source is taken for a lone name, whatever it calls itself."""
    if len(names) == len(sources) == 1:
        return {names[0]: load_environment(f"{sources[0]} as {names[0]}" if sources[0] in optional() else sources[0])}
    by_name = {env.name: env for env in map(load_environment, sources if names else ())}
    return {name: by_name.get(name) or _find_copy(name) for name in names}


def _find_copy(name: str) -> AnyEnvironment:
    """Look where `envhost up` does: among installed and imported environments, then in this folder and those in it."""
    from envhost_cli.harbor.local_copy import find_imported

    if found := find_imported(name):
        return load_environment(str(found.folder))
    if name in installed() | optional():
        return load_environment(name)
    for folder in [Path(name), Path(), *sorted(Path().glob("*/"))]:
        with contextlib.suppress(LoadError):
            if folder_app(folder) and (env := load_environment(str(folder))).name == name:
                return env
    raise CommandError(f"the oracle runs here, but {name} is not installed; give --source FOLDER or MODULE:CLASS")


async def _run(
    url: str | None,
    deadline: float,
    plans: "list[Settings]",
    folder: Path,
    local: dict[str, AnyEnvironment],
    more: dict[str, Any],
) -> "Report | SuiteReport":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from envhost import AsyncClient
    from envhost_agents import evaluation
    from envhost_agents.evaluation.suite import evaluate_suite

    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task("episodes", total=sum(plan.episodes for plan in plans))
        more = more | {"on_episode": lambda _: progress.advance(bar)}
        async with AsyncClient(url, deadline=deadline) as client:
            if len(plans) > 1:
                return await evaluate_suite(client, plans, folder, local, **more)
            return await evaluation.evaluate(client, plans[0], folder=folder, local=local.get(plans[0].env), **more)
