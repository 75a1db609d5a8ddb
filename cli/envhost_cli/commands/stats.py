"""`envhost stats`."""

import asyncio
import enum
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from envhost_cli.episodes import flags
from envhost_cli.errors import CommandError, say
from envhost_cli.options import JsonFlag, UrlFlag
from envhost_cli.output import opened
from envhost_cli.terminal import print_table

_SHOWN_ROWS = 20
_GROUPS = {"all_failed": "all failed", "mixed": "mixed", "all_solved": "all solved", "no_spread": "no spread in reward"}


class By(enum.StrEnum):
    task = "task"
    scenario = "scenario"


class Ranking(enum.StrEnum):
    hardest = "hardest"
    easiest = "easiest"


def stats(
    by: Annotated[
        By | None,
        typer.Option(help="Show a row for each task or each scenario.", show_default="task, or scenario with --out"),
    ] = None,
    order: Annotated[Ranking, typer.Option(help="Which rows come first.")] = Ranking.hardest,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="The maximum number of rows.", show_default="20, or all with --json or --out"
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the rows to this file as JSON Lines, for a trainer to sample from.")
    ] = None,
    env: flags.Env = None,
    env_version: flags.Version = None,
    task: flags.Task = None,
    split: flags.Split = None,
    seed: flags.Seed = None,
    label: flags.Labels = None,
    owner: flags.Owner = None,
    status: flags.AnyStatuses = None,
    min_score: flags.MinScore = None,
    max_score: flags.MaxScore = None,
    search: flags.Search = None,
    forks: flags.Forks = True,
    url: UrlFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the pass rate of each task or scenario.

    The command also counts groups, which are the episodes that share a scenario.
    A group whose rewards are all equal gives GRPO no learning signal.

    Examples:

        envhost stats --env aegis
        envhost stats --env aegis --by scenario --out scenarios.jsonl
    """
    by = by or (By.scenario if out else By.task)
    limit = _SHOWN_ROWS if limit is None and not (out or as_json) else limit
    which: dict[str, Any] = {"env": env, "env_version": env_version, "task": task, "split": split}
    which |= {"seed": seed, "label": label, "owner": owner, "q": search, "forks": forks}
    which |= {"min_score": min_score, "max_score": max_score}
    rows = {"by": by.value, "order": order.value, "limit": limit, "options": bool(out) and by == By.scenario}
    found = asyncio.run(_fetch(url, flags.query_of(status or list(flags.Ending), **which, **rows)))
    if out:
        if not found["episodes"]:
            raise CommandError(f"no ended episode matches, so {out} was not written")
        with opened(out) as stream:
            stream.writelines(f"{json.dumps(row)}\n".encode() for row in found["rows"])
        say(f"wrote {len(found['rows']):,} of {found['row_count']:,} {by}s to {out}")
    if as_json:
        print(json.dumps(found))
    else:
        print(*_sentences(found), sep="\n")
        if found["rows"] and not out:
            _print_rows(found, by, order)
    if found["uncounted"]:
        say(f"up to {found['uncounted']:,} episodes are not counted, since a worker has yet to archive or add them up")


async def _fetch(url: str | None, query: dict[str, Any]) -> Any:
    from envhost.client.transport import route
    from envhost_cli.episodes.listing import connected

    async with connected(url) as transport:
        return await transport.request("GET", route("stats"), query=query)


def _sentences(found: dict[str, Any]) -> list[str]:
    if not found["episodes"]:
        return ["No ended episode matches."]
    endings = ", ".join(f"{count:,} {ending}" for ending, count in found["endings"].items() if count)
    means = f"Pass rate {_percent(found['success_rate'])}, mean score {_number(found['mean_score'])}, "
    means += f"mean reward {_number(found['mean_reward'])}, mean steps {_number(found['mean_steps'])}."
    if found["played"] < found["episodes"]:
        means += " These leave out the abandoned and the lost."
    groups = "Groups: none, since no scenario was played twice."
    if count := found["group_count"]:
        counts = {name: found["groups"][kind] for kind, name in _GROUPS.items()}
        shares = ", ".join(f"{name} {each:,} ({_percent(each / count)})" for name, each in counts.items())
        groups = f"Groups: {count:,}, of which {shares}."
    return [f"Episodes: {found['episodes']:,} ({endings}).", means, groups]


def _print_rows(found: dict[str, Any], by: By, order: Ranking) -> None:
    names = ["env", "task", *(["split", "seed"] if by == By.scenario else [])]
    table = []
    for row in found["rows"]:
        subject = ("-" if row[name] is None else str(row[name]) for name in names)
        means = (_number(row[name]) for name in ("mean_score", "mean_reward", "mean_steps"))
        table.append((*subject, f"{row['episodes']:,}", _percent(row["success_rate"]), *means))
    print()
    print_table((*names, "episodes", "pass rate", "score", "reward", "steps"), table, key_columns=len(names))
    if len(found["rows"]) < found["row_count"]:
        print(f"\nThese are the {len(found['rows']):,} {order} of {found['row_count']:,}. --out FILE writes them all.")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.2f}"
