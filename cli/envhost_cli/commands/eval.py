"""`envhost eval` scores a policy through the gateway; `envhost compare` sets two such runs side by side."""

import asyncio
import contextlib
import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from envhost.discovery import LoadError, folder_app, installed, load_environment, optional
from envhost.environment import AnyEnvironment
from envhost_cli.errors import CommandError
from envhost_cli.options import (
    FIRST_CONTACT_S,
    DeadlineFlag,
    JsonFlag,
    OptionFlags,
    OutFlag,
    UrlFlag,
    read_options,
    run_folder,
    validate_flags,
)

if TYPE_CHECKING:
    from envhost_agents.evaluation import Report, Settings

MODEL = "The llm policy"


class Policy(enum.StrEnum):
    oracle = "oracle"
    random = "random"
    llm = "llm"


def _model_flag(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=MODEL, **more)


def evaluate(
    env: Annotated[str, typer.Argument(help="The name of a hosted environment.")],
    policy: Annotated[Policy, typer.Option(help="Who plays.")],
    url: UrlFlag = None,
    task: Annotated[list[str] | None, typer.Option(help="May be repeated. Default: the environment's choice.")] = None,
    all_tasks: Annotated[bool, typer.Option("--all-tasks", help="Spread the episodes over every task.")] = False,
    split: Annotated[str, typer.Option(help="train, validation or test.")] = "test",
    option: OptionFlags = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="How many, in all.", show_default="each row of a data set, or else 20")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="Episodes of each scenario: the k of pass@k.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    max_steps: Annotated[int, typer.Option(min=1, help="A longer episode is forfeited.")] = 10_000,
    concurrency: Annotated[int, typer.Option(min=1, help="Episodes under way at once.")] = 8,
    deadline: DeadlineFlag = 300.0,
    out: OutFlag = None,
    source: Annotated[str | None, typer.Option(help="The oracle's folder or MODULE:CLASS, if not installed.")] = None,
    as_json: JsonFlag = False,
    model: Annotated[str | None, _model_flag("The model's name.", envvar="MODEL_NAME")] = None,
    base_url: Annotated[str | None, _model_flag("Its server.", envvar=["API_BASE_URL", "OPENAI_BASE_URL"])] = None,
    model_key: Annotated[str | None, _model_flag("Its key. Safer: OPENAI_API_KEY or HF_TOKEN.")] = None,
    temperature: Annotated[float | None, _model_flag("Default: 0, or 0.7 with --samples.")] = None,
    max_tokens: Annotated[int, _model_flag("The longest reply.")] = 2048,
    param: Annotated[list[str] | None, _model_flag("A request parameter; null removes one.", metavar="K=V")] = None,
    history: Annotated[int | None, _model_flag("Earlier steps in the prompt: 4, or all if it acts by tools.")] = None,
    repairs: Annotated[int, _model_flag("Chances to mend an unusable reply.")] = 2,
    constrain: Annotated[bool, _model_flag("Have the server hold replies to the action's schema.")] = False,
    retries: Annotated[int, _model_flag("Further tries of a request that meets an outage.")] = 5,
    timeout: Annotated[float, _model_flag("Seconds to wait for one reply.")] = 300.0,
) -> None:
    """Play episodes through the gateway, and write a report. The exit status is 1 if the run is not done."""
    from envhost import Client
    from envhost_agents.evaluation import Settings, markdown

    fields: dict[str, Any] = {"env": env, "policy": policy.value, "split": split, "options": read_options(option)}
    fields |= {"tasks": task or [], "samples": samples, "seed": seed, "max_steps": max_steps}
    fields |= {"episodes": episodes} if episodes else {}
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
            "repairs": repairs,
            "constrain": constrain,
            "retries": retries,
            "timeout": timeout,
        }
    if all_tasks and task:
        raise CommandError("give --task or --all-tasks, not both")
    validate_flags(Settings, fields)
    with Client(url, deadline=min(deadline, FIRST_CONTACT_S)) as client:
        hosted = client.env(env)
    fields |= {"tasks": [each.id for each in hosted.tasks]} if all_tasks else {}
    settings = validate_flags(Settings, fields).planned_for(hosted)
    folder = run_folder(out, "eval", env)
    with contextlib.redirect_stdout(sys.stderr):
        local = _local_copy(env, source) if policy is Policy.oracle and not hosted.foreign else None
        print(f"Writing to {folder}. To resume, run the same command with --out {folder}", flush=True)
        more = {"folder": folder, "concurrency": concurrency, "local": local, "model_key": model_key}
        report = asyncio.run(_run(url, deadline, settings, more))
    print(report.model_dump_json(indent=2) if as_json else markdown.headline(report))
    raise typer.Exit(0 if report.status == "done" else 1)


def compare(
    first: Annotated[Path, typer.Argument(help="An evaluation's folder or report.json.")],
    second: Annotated[Path, typer.Argument(help="Another, on the same seeds.")],
    as_json: JsonFlag = False,
) -> None:
    """Compare two evaluations, paired by task and seed."""
    from envhost_agents.evaluation import Report, comparison, markdown

    found = comparison.compare(Report.load(first), Report.load(second))
    print(found.model_dump_json(indent=2) if as_json else markdown.comparison(found))


def _local_copy(name: str, source: str | None) -> AnyEnvironment:
    """Look where `envhost up` does: among installed and imported environments, then in this folder and those in it."""
    from envhost_cli.harbor.local_copy import find_imported

    if not source and (found := find_imported(name)):
        source = str(found.folder)
    if (source or name) in optional():
        return load_environment(f"{source or name} as {name}")
    if source or name in installed():
        return load_environment(source or name)
    for folder in [Path(name), Path(), *sorted(Path().glob("*/"))]:
        with contextlib.suppress(LoadError):
            if folder_app(folder) and (env := load_environment(str(folder))).name == name:
                return env
    raise CommandError(f"the oracle runs here, but {name} is not installed; give --source FOLDER or MODULE:CLASS")


async def _run(url: str | None, deadline: float, settings: "Settings", more: dict[str, Any]) -> "Report":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from envhost import AsyncClient
    from envhost_agents import evaluation

    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task("episodes", total=settings.episodes)
        async with AsyncClient(url, deadline=deadline) as client:
            return await evaluation.evaluate(client, settings, on_episode=lambda _: progress.advance(bar), **more)
