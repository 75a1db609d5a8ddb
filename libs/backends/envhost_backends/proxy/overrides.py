"""Applies the operator's settings to a foreign environment: instructions, default options, a step limit and a score.

OpenEnv's protocol has none of these. They come from the flags of `envs add` and from `envhost.toml`, which takes
precedence.
"""

import hashlib
import re
from typing import Any

from msgspec.structs import replace

from envhost.config import INSTRUCTIONS_CHARS, Completion, Config
from envhost.description import Description
from envhost_backends.proxy.registry import Registration
from envhost_store.replays import canonical

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n.*?\n---[ \t]*(\n|\Z)", re.DOTALL)
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def with_overrides(registration: Registration, config: Config) -> Registration:
    """Return the registration with the settings from its section of `envhost.toml` applied."""
    if (own := config.envs.get(registration.name)) is None:
        return registration
    given = own.model_dump(include=set(Completion.model_fields), exclude_none=True)
    return replace(registration, source=replace(registration.source, **given))


def describe(registration: Registration) -> Description:
    """Build the description. The default options, step limit and score change the game, so they change the version."""
    source, description = registration.source, Description.model_validate(registration.description)
    if source.options or source.max_steps or source.score:
        rules = canonical([source.options, source.max_steps, source.score])
        description.version += f".{hashlib.sha256(rules.encode()).hexdigest()[:6]}"
    if source.options:
        defaults = {name: _property(value) for name, value in source.options.items()}
        description.schemas["options"] = description.schemas["options"] | {"properties": defaults}
    description.instructions = source.instructions or _instructions_in(registration.readme or "")
    description.max_steps, description.rubric = source.max_steps, source.rubric
    description.foreign = True
    description.scored_rewards = (source.score[0], source.score[1]) if source.score else None
    description.warnings = _warnings(registration, description)
    return description


def _property(default: Any) -> dict[str, Any]:
    return {"default": default} | ({"type": kind} if (kind := _JSON_TYPES.get(type(default))) else {})


def _instructions_in(readme: str) -> str:
    """Return a README's text without the front matter, which holds a Hugging Face Space's settings."""
    text = "\n".join(readme.removeprefix("\ufeff").splitlines())
    return _FRONT_MATTER.sub("", text).strip()[:INSTRUCTIONS_CHARS]


def _warnings(registration: Registration, description: Description) -> list[str]:
    name, source, found = registration.name, registration.source, []
    if registration.replays == "different":
        found.append(f"{name} is not deterministic, so it cannot be forked, and an episode whose socket drops is lost.")
    elif registration.found == "different":
        found.append(f"{name} is declared to be deterministic, but a replay of it has differed.")
    if registration.keeps_place:
        found.append(
            f"{name} ignores the seed: every session begins with the same episode, and moves on only when it is reset. "
            "If a reset option makes it use the seed, set that in `options`."
        )
    elif registration.ignores_seed:
        found.append(
            f"{name} begins in the same way for different seeds. Unless it hides what it draws, "
            "they all give the same episode."
        )
    elif registration.reset_problem:
        found.append(
            f"{name} could not be reset when it was examined ({registration.reset_problem}), so it may ignore the "
            "seed unnoticed. Host it again when it has room, with any `options` that its reset needs."
        )
    if not description.instructions:
        found.append(f"{name} gives a model no instructions, and has no README. Set `instructions`.")
    if source.score is None:
        found.append(
            f"{name} has no score and no success rate. Set `score` to the range of its summed reward, "
            "as in `score = [-1, 1]` under its name in envhost.toml."
        )
    return found
