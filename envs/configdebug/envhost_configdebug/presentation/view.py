"""Renders an observation as widgets for the dashboard."""

from collections.abc import Iterator

from envhost.views import Diff, Document, Editor, Table, Text, Widget
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation.description import schema_in, without_schema
from envhost_configdebug.models import ATTEMPTS, Observation
from envhost_configdebug.presentation.results import (
    failure_message,
    file_number,
    file_statuses,
    previous_file_result,
    result_widget,
)
from envhost_configdebug.presentation.text import SOLVED


def render_view(observation: Observation) -> list[Widget]:
    format, broken = all_formats()[observation.file_type], observation.broken_config
    found = f"{observation.bugs_found_so_far} of {observation.num_bugs}"
    return [
        *_results(observation),
        Table(
            title=_position(observation),
            columns=["Format", "Difficulty", "Faults repaired", "Attempts left"],
            rows=[[format.title, observation.difficulty, found, observation.attempts_left]],
        ),
        Text(title="Description", text=without_schema(observation.task_description)),
        *_error(observation),
        Editor(title="The broken file", field="fixed_config", text=broken, language=format.language),
        Diff(title="Your changes", before=broken, field="fixed_config"),
        *_schema(observation),
        *_all_files(observation),
    ]


def _position(observation: Observation) -> str:
    total = len(observation.task_status)
    return f"File {file_number(observation)} of {total}" if total > 1 else "The task"


def _results(observation: Observation) -> Iterator[Text]:
    title, left = all_formats()[observation.file_type].title, observation.attempts_left
    if ended := previous_file_result(observation):
        yield ended
    elif observation.error_message == SOLVED:
        yield result_widget(f"Solved: the {title} is repaired.", "good")
    elif left is not None and left < ATTEMPTS:
        attempts = "1 attempt is" if left == 1 else f"{left} attempts are"
        yield (
            result_widget(f"Not solved yet. {attempts} left.", "warning")
            if left
            else result_widget(failure_message(title), "bad")
        )
        yield Text(title="What is wrong with it", text=observation.error_message, code=True, tone="bad", result=True)


def _error(observation: Observation) -> Iterator[Text]:
    """Shows the broken file's own error, before the first attempt. `_results` shows the errors of attempts."""
    if observation.attempts_left == ATTEMPTS:
        yield Text(title="Error to repair", text=observation.error_message, code=True)
    elif observation.attempts_left is None and observation.error_message != SOLVED:
        yield Text(title="Error", text=observation.error_message, code=True)


def _schema(observation: Observation) -> Iterator[Widget]:
    schema, title = schema_in(observation.task_description), "The JSON Schema that it must fit"
    if isinstance(schema, str):
        yield Text(title=title, text=f"The well-known schema {schema}.")
    elif schema is not None:
        yield Document(title=title, value=schema)


def _all_files(observation: Observation) -> Iterator[Table]:
    if len(files := file_statuses(observation)) > 1:
        yield Table(
            title="This episode's files",
            columns=["File", "Format", "Status"],
            rows=[[number, *each] for number, each in enumerate(files, 1)],
            highlight=file_number(observation) - 1,
            legend={
                "highlight": "The file that is shown.",
                "Why seven": "No task was chosen, so there is one file of each format. Choose a task for one file.",
            },
        )
