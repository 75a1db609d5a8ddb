"""Validates a run's settings before the run is queued, using the same classes as the worker."""

import difflib
from typing import Any

from msgspec import Raw
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.runs import evaluation, training
from envhost.runs.errors import RunError
from envhost.runs.secrets import without_secrets
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages, sessions
from envhost_gateway.gateway import Gateway

_MAX_PROBLEMS = 5


async def check_run(gateway: Gateway, caller: Caller, kind: str, settings: dict[str, Any]) -> None:
    """Raise an error if the settings would make the run fail at once. The dashboard shows the message in its form."""
    name, hosted = settings["env"], gateway.backends.names()
    if name not in hosted:
        raise EnvhostError("not_found", f"There is no environment {name!r}. Choose from: {', '.join(hosted)}.")
    backend = gateway.backends.versions(name)[-1]
    first_reset = _first_reset(kind, settings, backend.description)
    if without_secrets(settings) != settings:
        raise RunError("A URL in the settings holds a password or a key. Leave it out, since settings are stored.")
    try:
        await sessions.try_reset(gateway.core, caller, backend, first_reset)
    except EnvhostError as error:
        if error.code in ("invalid", "too_large"):  # Other errors may be temporary, and the run retries them.
            raise RunError(f"The options are not valid for {name}: {error.message.removeprefix('options.')}") from None


def _first_reset(kind: str, settings: dict[str, Any], env: Description) -> messages.ResetBody:
    """Validate the settings, and return the first reset that the run would send."""
    try:
        if kind != "eval":
            asked = training.Settings.model_validate(settings | {"trainer": kind})
            asked.require_playable(env)
            return messages.ResetBody(task=asked.task, options=Raw(wire.encode(asked.options)))
        plan = evaluation.Settings.model_validate(settings).planned_for(env)
    except ValidationError as error:
        problems = (_in_words(each, kind) for each in error.errors()[:_MAX_PROBLEMS])
        raise RunError(" ".join(problems)) from None
    if plan.policy == "oracle":
        raise RunError("The service cannot play the oracle policy. Use envhost eval on a command line.")
    slot = plan.slot(0)
    return messages.ResetBody(task=slot.task, split=plan.split, seed=slot.seed, options=Raw(wire.encode(plan.options)))


def _in_words(problem: ErrorDetails, kind: str) -> str:
    """Turn a Pydantic error into a sentence for the dashboard's form."""
    names = [str(part)[:100] for part in problem["loc"]]
    cause = problem["msg"].removeprefix("Value error, ")
    fields: type[BaseModel] = evaluation.Settings if kind == "eval" else training.Settings
    noun = "setting"
    if len(names) > 1 and names[0] == "model":
        names, fields, noun = names[1:], evaluation.ModelSettings, "model's setting"
    if not names:
        return f"The settings conflict: {cause}."
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(names[0], fields.model_fields, 1)
        return f"The {noun} {names[0]!r} is unknown." + "".join(f" Did you mean {each!r}?" for each in close)
    if problem["type"] == "missing":
        return f"The {noun} {names[0]!r} is missing."
    subject = "model's URL" if names == ["base_url"] else f"{noun} {names[0]!r}"
    return f"The {subject} is not valid: {cause[:1].lower()}{cause[1:]}."
