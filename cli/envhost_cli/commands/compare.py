"""`envhost compare` sets two evaluations side by side."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envhost.errors import EnvhostError
from envhost_cli.errors import CommandError
from envhost_cli.options import FIRST_CONTACT_S, JsonFlag, UrlFlag

if TYPE_CHECKING:
    from envhost_agents.evaluation import Report


def compare(
    first: Annotated[str, typer.Argument(help="An evaluation's folder, report.json or run id.")],
    second: Annotated[str, typer.Argument(help="Another, on the same seeds.")],
    as_json: JsonFlag = False,
    url: UrlFlag = None,
) -> None:
    """Compare two evaluations, paired by task and seed."""
    from envhost.runs import comparison
    from envhost_agents.evaluation import markdown

    before, after = _reports(first, url), _reports(second, url)
    if len(before) == len(after) == 1:
        found = comparison.compare(*before.values(), *after.values())
        print(found.model_dump_json(indent=2) if as_json else markdown.comparison(found))
        return
    by_env, left_out = comparison.compare_each(before, after)
    if as_json:
        dumped = {env: found.model_dump(mode="json") for env, found in by_env.items()}
        print(json.dumps({"by_env": dumped, "left_out": left_out}, indent=2))
    else:
        print(markdown.comparisons(by_env, left_out))


def _reports(name: str, url: str | None) -> "dict[str, Report]":
    """The report of each environment of an evaluation. A name is a run's id unless it is, or looks like, a path."""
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
