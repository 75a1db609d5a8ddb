"""`envhost compare`: reports the difference between two evaluations."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envhost.errors import EnvhostError
from envhost_cli.errors import CommandError
from envhost_cli.options import FIRST_CONTACT_S, JsonFlag, UrlFlag
from envhost_cli.terminal import print_report

if TYPE_CHECKING:
    from envhost_agents.evaluation import Report


def compare(
    first: Annotated[str, typer.Argument(help="The baseline evaluation: its folder, report.json or run id.")],
    second: Annotated[str, typer.Argument(help="The evaluation to compare with it, played on the same seeds.")],
    as_json: JsonFlag = False,
    url: UrlFlag = None,
) -> None:
    """Compare the scores of two evaluations.

    Episodes are paired by task and seed. Each difference is the second evaluation minus the first.
    Output that goes to a pipe or a file is Markdown.

    Example:

        envhost compare runs/before runs/after
    """
    from envhost.runs import comparison
    from envhost_agents.evaluation import markdown

    before, after = _reports(first, url), _reports(second, url)
    if len(before) == len(after) == 1:
        found = comparison.compare(*before.values(), *after.values())
        if as_json:
            print(found.model_dump_json(indent=2))
        else:
            print_report(markdown.comparison(found))
        return
    by_env, left_out = comparison.compare_each(before, after)
    if as_json:
        dumped = {env: found.model_dump(mode="json") for env, found in by_env.items()}
        print(json.dumps({"by_env": dumped, "left_out": left_out}, indent=2))
    else:
        print_report(markdown.comparisons(by_env, left_out))


def _reports(name: str, url: str | None) -> "dict[str, Report]":
    """Load an evaluation's reports, by environment. `name` is a run id, unless it is or looks like a path."""
    from envhost import Client
    from envhost_agents.evaluation import suite

    if Path(name).exists() or os.sep in name or name.endswith(".json"):
        return suite.load_reports(Path(name))
    try:
        with Client(url, deadline=FIRST_CONTACT_S) as client:
            return suite.fetch_reports(client, name)
    except EnvhostError as error:
        if error.code not in ("not_found", "unavailable", "forbidden", "unauthenticated"):
            raise
        cause = "the gateway has no run of that id" if error.code == "not_found" else error.message
        raise CommandError(f"there is no folder or file {name!r}, and {cause}") from None
