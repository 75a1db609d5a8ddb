"""Renders an observation as text for a model."""

from envhost_configdebug.formats import all_formats
from envhost_configdebug.models import ATTEMPTS, Observation
from envhost_configdebug.presentation.results import previous_file_result

SOLVED = "The file is valid, and every fault is repaired."
INSTRUCTIONS = """\
You repair broken configuration files. Each task shows a file and its errors, with line numbers. One error may hide \
others. Send the whole repaired file as `fixed_config`. Repair every fault and change nothing else: deleting a faulty \
part is no repair, unless it is a duplicate or does not belong. Order, quoting and comments are yours to choose. \
You have five attempts at each file, and the best one counts."""


def render_text(observation: Observation, previous: Observation | None = None) -> str:
    """Renders the observation. The description and the file are omitted if `previous` showed the same ones."""
    task = _task(observation)
    ended = previous_file_result(observation)
    lead = f"{ended.text}\n\n" if ended else ""
    left = f"\nAttempts left at this file: {observation.attempts_left}." if _is_retry(observation) else ""
    return (
        f"{lead}{'The file to repair is the same.' if previous and _task(previous) == task else task}\n\n"
        f"Faults: {observation.num_bugs}, of which your best attempt repaired {observation.bugs_found_so_far}.{left}\n"
        f"{observation.error_message}"
    )


def _task(observation: Observation) -> str:
    language = all_formats()[observation.file_type].language
    return f"{observation.task_description}\n\n```{language}\n{observation.broken_config.rstrip()}\n```"


def _is_retry(observation: Observation) -> bool:
    return 0 < (observation.attempts_left or 0) < ATTEMPTS
