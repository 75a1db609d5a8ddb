"""`envhost sessions` lists and closes open sessions, such as those that a crashed trainer left behind."""

import json
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from envhost_cli.errors import CommandError, say
from envhost_cli.options import FIRST_CONTACT_S, JsonFlag, UrlFlag, read_pairs
from envhost_cli.terminal import counted, print_table

if TYPE_CHECKING:
    from envhost.client import SessionSummary

app = typer.Typer(
    no_args_is_help=True, help="List and close open sessions.\n\nIn keys mode, set ENVHOST_API_KEY to your key."
)

_CLOSING_S = 600.0
"""The timeout for closing. It is long because a single request closes every matching session."""

Env = Annotated[str | None, typer.Option(help="Only sessions of this environment.")]
Labels = Annotated[list[str] | None, typer.Option(metavar="K=V", help="Only sessions with this label. Repeatable.")]
Owner = Annotated[str | None, typer.Option(help="Use the sessions of the key with this id. For admins.")]


@app.command("list")
def list_sessions(
    env: Env = None, label: Labels = None, owner: Owner = None, url: UrlFlag = None, as_json: JsonFlag = False
) -> None:
    """List your open sessions.

    The session that has been idle longest comes first. An admin sees the sessions of every key.
    """
    from envhost import Client

    with Client(url, deadline=FIRST_CONTACT_S) as client:
        found = sorted(client.sessions(env=env, labels=_labels(label), owner=owner), key=lambda each: each.updated_at)
    if as_json:
        print(json.dumps({"sessions": [each.model_dump(mode="json") for each in found]}))
        return
    if found:
        _print_sessions(found)
    say(f"{counted(len(found), 'session')} open")


@app.command()
def close(
    session_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="The sessions to close, if you give no filter.")
    ] = None,
    env: Env = None,
    label: Labels = None,
    everything: Annotated[bool, typer.Option("--all", help="Close all of your sessions.")] = False,
    owner: Owner = None,
    url: UrlFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Close sessions, by id or by filter.

    Their unfinished episodes are archived as abandoned.

    Examples:

        envhost sessions close --label run=first-try
        envhost sessions close --all
    """
    from envhost import Client

    if bool(session_ids) == bool(env or label or everything):
        raise CommandError("say which sessions to close: either their ids, or --env, --label K=V or --all")
    labels = _labels(label)
    with Client(url, deadline=FIRST_CONTACT_S) as client:
        client.envs()
    with Client(url, timeout=_CLOSING_S, deadline=_CLOSING_S) as client:
        if session_ids:
            for session_id in session_ids:
                client.close_session(session_id, owner=owner)
            done = f"Closed {', '.join(session_ids)}, if open."
            print(json.dumps({"session_ids": session_ids}) if as_json else done)
        else:
            closed = client.close_sessions(env=env, labels=labels, owner=owner, all=everything)
            print(json.dumps({"closed": closed}) if as_json else f"Closed {counted(closed, 'session')}.")
            if not (closed or owner):
                say("only your own sessions are closed; an admin names another key's id with --owner")


def _labels(flags: Sequence[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name, value in read_pairs(flags, "--label"):
        if labels.setdefault(name, value) != value:
            raise CommandError(f"--label {name} has two values, and a session must match all; give one at a time")
    return labels


def _print_sessions(sessions: Sequence["SessionSummary"]) -> None:
    now = time.time()
    rows = []
    for each in sessions:
        idle = timedelta(seconds=max(0, round(now - each.updated_at)))
        labels = " ".join(f"{name}={value}" for name, value in each.labels.items())
        rows.append((each.session_id, each.owner, each.env, each.status, str(each.last_step), str(idle), labels))
    print_table(("session", "owner", "env", "episode", "step", "idle", "labels"), rows)
