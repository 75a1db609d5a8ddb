"""An observation as a model reads it, and as the dashboard shows it."""

from envhost.views import Diff, Editor, Table, Text, Widget
from envhost_configdebug.formats import all_formats
from envhost_configdebug.models import Observation

SOLVED = "The file is valid, and every fault is repaired."
INSTRUCTIONS = """\
You repair broken configuration files. Each task shows a file and its errors, with line numbers. One error may hide \
others. Send the whole repaired file as `fixed_config`. Repair every fault and change nothing else: deleting a faulty \
part is no repair, unless it is a duplicate or does not belong. Order, quoting and comments are yours to choose. \
You have five attempts at each file, and the best one counts."""


def text(observation: Observation, previous: Observation | None = None) -> str:
    """The task is left out if `previous` showed the same one."""
    task = _task(observation)
    return (
        f"{'The file to repair is the same.' if previous and _task(previous) == task else task}\n\n"
        f"Faults: {observation.num_bugs}, of which your best attempt repaired {observation.bugs_found_so_far}.\n"
        f"{observation.error_message}"
    )


def _task(observation: Observation) -> str:
    language = all_formats()[observation.file_type].language
    return f"{observation.task_description}\n\n```{language}\n{observation.broken_config.rstrip()}\n```"


def view(observation: Observation) -> list[Widget]:
    formats = list(all_formats().values())
    format = all_formats()[observation.file_type]
    broken = observation.broken_config
    solved = observation.error_message == SOLVED
    found = f"{observation.bugs_found_so_far} of {observation.num_bugs}"
    return [
        Table(
            title="Task",
            columns=["Task", "Difficulty", "Bugs found", "Last reward"],
            rows=[[observation.task_id, observation.difficulty, found, observation.previous_reward]],
        ),
        Text(title="Description", text=observation.task_description),
        Text(title="Error", text=observation.error_message, code=True, tone="good" if solved else "bad"),
        Editor(title="The broken file", field="fixed_config", text=broken, language=format.language),
        Diff(title="Your changes", before=broken, field="fixed_config"),
        Table(
            title=f"Task {formats.index(format) + 1} of {len(formats)}",
            columns=["Task", "File"],
            rows=[[each.task_id, each.title] for each in formats],
            highlight=formats.index(format),
        ),
    ]
