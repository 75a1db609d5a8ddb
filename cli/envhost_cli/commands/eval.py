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
from envhost.environment import SPLITS, AnyEnvironment
from envhost_cli.errors import CommandError
from envhost_cli.options import (
    DeadlineFlag,
    JsonFlag,
    OptionFlags,
    OutFlag,
    UrlFlag,
    completion_from,
    hosted_env,
    read_options,
    run_folder,
    validate_flags,
)
from envhost_cli.signals import stop_on_signal
from envhost_cli.terminal import print_report

if TYPE_CHECKING:
    from collections.abc import Callable

    from envhost.description import Description
    from envhost_agents.evaluation import Report, Settings
    from envhost_agents.evaluation.suite import SuiteReport


class Policy(enum.StrEnum):
    oracle = "oracle"
    random = "random"
    llm = "llm"


def _episode_flag(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Which episodes to play", **more)


def _model_flag(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="The model (for --policy llm)", **more)


def evaluate(
    envs: Annotated[
        list[str],
        typer.Argument(help="The names of one or more hosted environments.", autocompletion=completion_from(installed)),
    ],
    policy: Annotated[
        Policy, typer.Option(help="What plays: the environment's reference policy, random actions, or a model.")
    ],
    url: UrlFlag = None,
    task: Annotated[
        list[str] | None,
        _episode_flag("Play this task. Repeatable.", metavar="ID", show_default="the environment chooses"),
    ] = None,
    all_tasks: Annotated[bool, _episode_flag("Spread the episodes over every task.", "--all-tasks")] = False,
    split: Annotated[
        str, _episode_flag("The split: train, validation or test.", autocompletion=completion_from(lambda: SPLITS))
    ] = "test",
    option: OptionFlags = None,
    episodes: Annotated[
        int | None,
        _episode_flag(
            "How many episodes to play in each environment.",
            metavar="N",
            min=1,
            show_default="a data set's rows, or 20",
        ),
    ] = None,
    samples: Annotated[
        int, _episode_flag("How many times to play each scenario: the k of pass@k.", metavar="N", min=1)
    ] = 1,
    seed: Annotated[int, _episode_flag("The seed of the first scenario.", metavar="N", min=0)] = 0,
    max_steps: Annotated[
        int, _episode_flag("Forfeit an episode that needs more steps than this.", metavar="N", min=1)
    ] = 10_000,
    concurrency: Annotated[int, typer.Option(metavar="N", min=1, help="How many episodes to play at once.")] = 8,
    deadline: DeadlineFlag = 300.0,
    out: OutFlag = None,
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ENV",
            help="For --policy oracle: the folder or MODULE:CLASS of an environment that is not installed. Repeatable.",
        ),
    ] = None,
    as_json: JsonFlag = False,
    model: Annotated[str | None, _model_flag("The model's name.", envvar="MODEL_NAME")] = None,
    base_url: Annotated[
        str | None, _model_flag("The URL of an OpenAI-compatible server.", envvar=["API_BASE_URL", "OPENAI_BASE_URL"])
    ] = None,
    model_key: Annotated[
        str | None, _model_flag("The server's API key. It is safer to set OPENAI_API_KEY or HF_TOKEN.")
    ] = None,
    temperature: Annotated[
        float | None, _model_flag("The sampling temperature.", show_default="0, or 0.7 with --samples")
    ] = None,
    max_tokens: Annotated[int, _model_flag("The maximum number of tokens in a reply.")] = 2048,
    param: Annotated[
        list[str] | None,
        _model_flag("Add a parameter to each request. K=null removes one. Repeatable.", metavar="K=V"),
    ] = None,
    history: Annotated[
        int | None,
        _model_flag("How many earlier steps the prompt includes.", show_default="4, or all if the model uses tools"),
    ] = None,
    only_new: Annotated[bool, _model_flag("Omit the parts of an observation that repeat the previous one.")] = False,
    repairs: Annotated[int, _model_flag("How many times the model may correct an invalid reply.")] = 2,
    constrain: Annotated[bool, _model_flag("Ask the server to constrain replies to the action's schema.")] = False,
    tool_calls: Annotated[bool, _model_flag("Offer the environment's tools through native tool calling.")] = False,
    retries: Annotated[int, _model_flag("How many times to retry a request when the server is unavailable.")] = 5,
    timeout: Annotated[float, _model_flag("How many seconds to wait for one reply.")] = 300.0,
) -> None:
    """Score a model or another policy on hosted environments.

    The command plays episodes, prints the results, and writes a report to the run's folder.

    Output that goes to a pipe or a file is Markdown. The exit status is 1 unless the run's status is `done`.

    With several environments, --task ENV:TASK and --option ENV:K=V apply only to ENV.

    Examples:

        envhost eval aegis --policy random --episodes 10
        envhost eval aegis cloudarena --policy oracle --all-tasks
        envhost eval aegis --policy llm --model my-model \\
            --base-url http://127.0.0.1:8080/v1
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
        print_report(markdown.headline(report) if isinstance(report, Report) else markdown.overview(report.by_env))
    print(f"Run {report.run_id} is {report.status}.", file=sys.stderr)
    raise typer.Exit(0 if report.status == "done" else 1)


def _flags_for(env: str, envs: list[str], values: list[str] | None) -> list[str]:
    """Select the values of a repeated flag that apply to `env`: those with its `ENV:` prefix, and those with none."""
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
    """Build the settings for one environment. If `tasks` is None, they include all of its tasks."""
    from envhost_agents.evaluation import Settings

    fields = fields | {
        "env": env,
        "options": read_options(options, schema=lambda: hosted(env).schemas.get("options", {})),
    }
    validate_flags(Settings, fields)
    fields["tasks"] = [each.id for each in hosted(env).tasks] if tasks is None else tasks
    return validate_flags(Settings, fields).planned_for(hosted(env))


def _local_copies(names: list[str], sources: list[str]) -> dict[str, AnyEnvironment]:
    """Load the environments whose oracles will play.

    If there is one name and one source, the source is used even if its class has a different name.
    """
    if len(names) == len(sources) == 1:
        return {names[0]: load_environment(f"{sources[0]} as {names[0]}" if sources[0] in optional() else sources[0])}
    by_name = {env.name: env for env in map(load_environment, sources if names else ())}
    return {name: by_name.get(name) or _find_copy(name) for name in names}


def _find_copy(name: str) -> AnyEnvironment:
    """Search where `envhost up` does: imported and installed environments, then this folder and its subfolders."""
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
