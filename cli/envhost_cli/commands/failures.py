"""`envhost failures`."""

import json
import time
from typing import Annotated

import typer

from envhost_cli.errors import say
from envhost_cli.options import FIRST_CONTACT_S, JsonFlag, UrlFlag
from envhost_cli.terminal import printable


def failures(
    env: Annotated[str | None, typer.Option(help="Only failures of this environment.")] = None,
    session: Annotated[str | None, typer.Option(help="Only failures of the session with this id.")] = None,
    traceback: Annotated[bool, typer.Option("--traceback", help="Also show each failure's traceback.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many failures to show.")] = 10,
    url: UrlFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the steps and resets that failed in the last day.

    The newest failure is printed last. In keys mode, ENVHOST_API_KEY must be an admin's key.

    Example:

        envhost failures --env tally --traceback
    """
    from envhost import Client

    with Client(url, deadline=FIRST_CONTACT_S) as client:
        found = client.failures(env=env, session_id=session, limit=limit)
    if as_json:
        print(json.dumps({"failures": [each.model_dump(mode="json") for each in found]}))
        return
    for each in reversed(found):
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each.at))
        what = f"step {each.step}" if each.step else "the reset"
        lines = [f"{when}  {what} of session {each.session_id} (seed {each.seed}): {each.message}"]
        lines += [each.traceback] if traceback and each.traceback else []
        print(printable("\n".join(lines)))
    if not found:
        say("no step or reset has failed in the last day")
    elif not traceback and any(each.traceback for each in found):
        say("add --traceback to see where the environment raised")
