"""The policies that need no training: the oracle, the fixed cheats and the baseline."""

import functools
import random
from collections.abc import Callable

from envhost import Policy
from envhost_configdebug.common.base import AnyFormat, Difficulty
from envhost_configdebug.files.reading import MeteredReader, ParsedFile, read_untrusted
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.formats import all_formats, expert_format
from envhost_configdebug.generation.description import as_described, hints_in, requirements_in
from envhost_configdebug.models import Action, Observation
from envhost_configdebug.scoring.broken_files.faulty_places import words

_Writer = Callable[[Observation], str]


def oracle(observation: Observation) -> Action:
    return Action(fixed_config=_repairs(observation)[-1].text)


def cheats(rng: random.Random) -> dict[str, Policy[Observation, Action]]:
    return _policies(
        {
            "always_empty": lambda observation: "",
            "always_braces": lambda observation: "{}",
            "minimal": lambda observation: _format(observation).minimal,
            "unchanged": lambda observation: observation.broken_config,
            "keywords": lambda observation: " ".join(words(observation.task_description + observation.error_message)),
            "answer_in_comments": _answer_in_comments,
            "delete_faulty": _delete_faulty,
            "random": functools.partial(_shuffled_lines, rng),
        }
    )


def baselines() -> dict[str, Policy[Observation, Action]]:
    return _policies({"first_error": lambda observation: _repairs(observation)[:2][-1].text})


def _policies(writers: dict[str, _Writer]) -> dict[str, Policy[Observation, Action]]:
    def policy(write: _Writer) -> Policy[Observation, Action]:
        return lambda observation: Action(fixed_config=write(observation))

    return {name: policy(write) for name, write in writers.items()}


def _format(observation: Observation) -> AnyFormat:
    return all_formats()[observation.file_type]


def _repairs(observation: Observation) -> list[ParsedFile]:
    return _cached_repairs(
        observation.file_type, observation.difficulty, observation.task_description, observation.broken_config
    )


@functools.lru_cache(maxsize=4)
def _cached_repairs(file_type: str, difficulty: Difficulty, description: str, text: str) -> list[ParsedFile]:
    """Runs the oracle's search. The result is cached, because some cheats need it at every attempt."""
    format = all_formats()[file_type]
    if difficulty == "expert":
        format = expert_format(file_type).with_requirements(requirements_in(description))
    format = as_described(format, description)
    return repair_steps(MeteredReader(format), read_untrusted(format, text), hints_in(description))


def _answer_in_comments(observation: Observation) -> str:
    mark = _format(observation).comment or "//"
    answer = _repairs(observation)[-1].text
    return observation.broken_config + "".join(f"\n{mark} {line}" for line in answer.split("\n"))


def _delete_faulty(observation: Observation) -> str:
    """Deletes the statement of each finding, except where deleting it is the repair."""
    format, lines = _format(observation), observation.broken_config.split("\n")
    chain = _repairs(observation)
    faulty = {finding.line for finding in chain[0].findings if not finding.may_delete}
    statements = [each for each in format.statements(chain[0].text) if faulty & {*range(each.first, each.last + 1)}]
    gone = {line for each in statements for line in range(each.first, each.block_last + 1)}
    return "\n".join(line for number, line in enumerate(lines, 1) if number not in gone)


def _shuffled_lines(rng: random.Random, observation: Observation) -> str:
    lines = observation.broken_config.split("\n")
    return "\n".join(rng.sample(lines, rng.randint(1, max(len(lines) // 2, 1))))
