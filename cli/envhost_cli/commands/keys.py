"""`envhost keys`. These commands open the database directly, so they need no key and no running service."""

import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from envhost_cli.errors import CommandError
from envhost_cli.options import DataDirFlag, JsonFlag
from envhost_cli.terminal import print_table
from envhost_store.keys import REFRESH_S, KeyRequest

if TYPE_CHECKING:
    from envhost_store.archive.keys import Keys

app = typer.Typer(
    no_args_is_help=True,
    help="Create, list and revoke API keys.\n\n"
    "These commands open the service's database directly. Run them with the service's data folder or settings.",
)


def _stored(data_dir: Path | None) -> "Keys":
    from envhost_store.archive.archive import Archive
    from envhost_store.settings import StoreSettings

    return Archive(StoreSettings.load(data_dir=data_dir).database).keys


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="A name that says who uses the key, or for what.")] = "unnamed",
    admin: Annotated[bool, typer.Option("--admin", help="Let the key see all data and manage other keys.")] = False,
    max_sessions: Annotated[int | None, typer.Option(help="Limit the key's live sessions.")] = None,
    max_steps_per_s: Annotated[float | None, typer.Option(help="Limit the key's steps per second.")] = None,
    max_queued_grades: Annotated[int | None, typer.Option(help="Limit the key's unfinished grading jobs.")] = None,
    data_dir: DataDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Create a key and print it.

    The key cannot be shown again. It has no limits except those that you pass.

    Examples:

        envhost keys create ops --admin
        envhost keys create trainer --max-sessions 1000
    """
    quotas = {"max_sessions": max_sessions, "max_steps_per_s": max_steps_per_s, "max_queued_grades": max_queued_grades}
    try:
        request = msgspec.convert({"name": name, "admin": admin, **quotas}, KeyRequest)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise CommandError(f"cannot make that key: {error}") from error
    key, secret = _stored(data_dir).create(request)
    print(f"Made the key with the id {key.key_id}. Keep it now: it cannot be shown again.", file=sys.stderr)
    print(json.dumps(msgspec.structs.asdict(key) | {"key": secret}) if as_json else secret)


@app.command("list")
def list_keys(data_dir: DataDirFlag = None, as_json: JsonFlag = False) -> None:
    """List the keys and their quotas."""
    found = _stored(data_dir).all()
    if as_json:
        print(msgspec.json.encode({"keys": found}).decode())
        return
    rows = []
    for key in found:
        role = "revoked" if key.revoked_at else "admin" if key.admin else "agent"
        quotas = (key.max_sessions, key.max_steps_per_s, key.max_queued_grades)
        made = f"{datetime.fromtimestamp(key.created_at, UTC):%Y-%m-%d}"
        rows.append((key.key_id, key.name, role, *("any" if each is None else f"{each:g}" for each in quotas), made))
    print_table(("id", "name", "role", "sessions", "steps/s", "grades", "made"), rows)


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The key's id, or its name.")], data_dir: DataDirFlag = None
) -> None:
    """Revoke a key.

    The key also stops working on sockets that are already open. Its episodes are kept.
    """
    stored = _stored(data_dir)
    known = stored.all()
    matching = [each for each in known if each.key_id == key or key.startswith(f"eh_{each.key_id}_")]
    matching = matching or [each for each in known if each.name == key and not each.revoked_at]
    if len(matching) != 1:
        problem = "several keys have that name" if matching else "no key has that id or name"
        raise CommandError(f"{problem}; `envhost keys list` shows the ids")
    stored.revoke(matching[0].key_id)
    time.sleep(2 * REFRESH_S)  # Wait until every gateway has refreshed its keys.
    print(f"Revoked {matching[0].key_id}.")
