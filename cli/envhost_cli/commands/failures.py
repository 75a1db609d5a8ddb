"""`envhost failures`."""

import json
import re
import time
from typing import Annotated

import typer

from envhost_cli.errors import say
from envhost_cli.options import FIRST_CONTACT_S, JsonFlag, UrlFlag

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def failures(
    env: Annotated[str | None, typer.Option(help="Only those of this environment.")] = None,
    session: Annotated[str | None, typer.Option(help="Only those of the session with this id.")] = None,
    traceback: Annotated[bool, typer.Option("--traceback", help="Also show where the environment raised.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many to show.")] = 10,
    url: UrlFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the steps and resets that environments failed in the last day, the newest last. It needs an admin's key."""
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
        print(_CONTROL.sub("?", "\n".join(lines)))  # An agent's text may be in it, and must not drive the terminal.
    if not found:
        say("no step or reset has failed in the last day")
    elif not traceback and any(each.traceback for each in found):
        say("add --traceback to see where the environment raised")
