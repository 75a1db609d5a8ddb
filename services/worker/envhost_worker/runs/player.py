"""The process that plays a run. On SIGTERM, it stops at the next point from which the run can be resumed."""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from envhost import AsyncClient, Client, logs
from envhost.errors import EnvhostError
from envhost.processes import die_with, exit_quickly

log = logging.getLogger(__name__)

_Ending = tuple[str, str | None]


class RunSpec(msgspec.Struct, kw_only=True):
    """The process's input. It is sent on standard input, so that the key appears in no job, argument or file.

    `outcome` is the path of a file in which the process writes a JSON pair: the run's status, and the reason for any
    failure.
    """

    run_id: str
    kind: str
    settings: dict[str, Any]
    url: str
    key: str | None
    folder: str
    outcome: str


def main(parent: str) -> None:
    die_with(int(parent))
    exit_quickly()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    os.environ.pop("ENVHOST_API_KEY", None)
    logs.configure("run")
    spec = msgspec.json.decode(sys.stdin.buffer.read(), type=RunSpec)
    Path(spec.outcome).write_text(json.dumps(_play(spec, stop)))


def _play(spec: RunSpec, stop: threading.Event) -> _Ending:
    try:
        return asyncio.run(_evaluate(spec, stop)) if spec.kind == "eval" else _train(spec, stop)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc'])) or 'settings'}: {each['msg']}" for each in error.errors())
        return "failed", "; ".join(problems)
    except EnvhostError as error:
        return "failed", error.message
    except Exception as error:
        log.exception("a run raised an unexpected error", extra={"run_id": spec.run_id})
        return "failed", f"{type(error).__name__}: {error}"


async def _evaluate(spec: RunSpec, stop: threading.Event) -> _Ending:
    from envhost_agents.evaluation import Settings, evaluate

    settings = Settings.model_validate(spec.settings)
    async with AsyncClient(spec.url, spec.key) as client:
        report = await evaluate(client, settings, run_id=spec.run_id, should_stop=stop.is_set)
    if report.status != "failed":
        return report.status, None
    reasons = [each.reason for each in report.results if each.status in ("failed", "crashed") and each.reason]
    return "failed", reasons[-1] if reasons else "no episode got a score"


def _train(spec: RunSpec, stop: threading.Event) -> _Ending:
    from envhost_agents.training import Settings, train

    settings = Settings.model_validate(spec.settings | {"trainer": spec.kind})
    with Client(spec.url, spec.key) as client:
        return train(client, settings, Path(spec.folder), run_id=spec.run_id, should_stop=stop.is_set).status, None


if __name__ == "__main__":
    main(*sys.argv[1:])
