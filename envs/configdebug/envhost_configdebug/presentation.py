"""An observation as a model reads it, and as the dashboard shows it."""

from collections.abc import Iterator

from envhost.views import Diff, Document, Editor, Table, Text, Tone, Widget
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation.description import schema_in, without_schema
from envhost_configdebug.models import ATTEMPTS, Observation, TaskStatus

SOLVED = "The file is valid, and every fault is repaired."
INSTRUCTIONS = """\
You repair broken configuration files. Each task shows a file and its errors, with line numbers. One error may hide \
others. Send the whole repaired file as `fixed_config`. Repair every fault and change nothing else: deleting a faulty \
part is no repair, unless it is a duplicate or does not belong. Order, quoting and comments are yours to choose. \
You have five attempts at each file, and the best one counts."""


def text(observation: Observation, previous: Observation | None = None) -> str:
    """The task is left out if `previous` showed the same one."""
    task = _task(observation)
    ended = _previous_file(observation)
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


def view(observation: Observation) -> list[Widget]:
    format, broken = all_formats()[observation.file_type], observation.broken_config
    found = f"{observation.bugs_found_so_far} of {observation.num_bugs}"
    return [
        *_results(observation),
        Table(
            title=_place(observation),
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


def _files(observation: Observation) -> list[tuple[str, TaskStatus]]:
    """The title and the status of each of the episode's files, in the order of play."""
    status = observation.task_status
    return [(each.title, status[each.task_id]) for each in all_formats().values() if each.task_id in status]


def _number(observation: Observation) -> int:
    return sum(status != "waiting" for status in observation.task_status.values())


def _place(observation: Observation) -> str:
    total = len(observation.task_status)
    return f"File {_number(observation)} of {total}" if total > 1 else "The task"


def _is_retry(observation: Observation) -> bool:
    return 0 < (observation.attempts_left or 0) < ATTEMPTS


def _previous_file(observation: Observation) -> Text | None:
    """How the last file ended, if the last attempt brought a new one."""
    number, files = _number(observation), _files(observation)
    if observation.attempts_left != ATTEMPTS or number < 2:
        return None
    (title, status), (following, _) = files[number - 2 : number]
    ending = f"Solved: the {title} is repaired." if status == "solved" else _failure(title)
    news = f"A new file follows: the {following}, file {number} of {len(files)}, with {ATTEMPTS} attempts."
    return _result(f"{ending} {news}", "good" if status == "solved" else "bad")


def _failure(title: str) -> str:
    return f"Not solved: the {title} was not repaired in {ATTEMPTS} attempts."


def _result(verdict: str, tone: Tone) -> Text:
    return Text(title="Last attempt", text=verdict, tone=tone, result=True)


def _results(observation: Observation) -> Iterator[Text]:
    title, left = all_formats()[observation.file_type].title, observation.attempts_left
    if ended := _previous_file(observation):
        yield ended
    elif observation.error_message == SOLVED:
        yield _result(f"Solved: the {title} is repaired.", "good")
    elif left is not None and left < ATTEMPTS:
        attempts = "1 attempt is" if left == 1 else f"{left} attempts are"
        yield _result(f"Not solved yet. {attempts} left.", "warning") if left else _result(_failure(title), "bad")
        yield Text(title="What is wrong with it", text=observation.error_message, code=True, tone="bad", result=True)


def _error(observation: Observation) -> Iterator[Text]:
    """The file's own error is the task, and no verdict. After an attempt, the error is among the results."""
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
    if len(files := _files(observation)) > 1:
        yield Table(
            title="This episode's files",
            columns=["File", "Format", "Status"],
            rows=[[number, *each] for number, each in enumerate(files, 1)],
            highlight=_number(observation) - 1,
            legend={
                "highlight": "The file that is shown.",
                "Why seven": "No task was chosen, so there is one file of each format. Choose a task for one file.",
            },
        )
