"""Describes how the episode's files have ended. The text and the view both use it."""

from envhost.views import Text, Tone
from envhost_configdebug.formats import all_formats
from envhost_configdebug.models import ATTEMPTS, Observation, TaskStatus


def file_statuses(observation: Observation) -> list[tuple[str, TaskStatus]]:
    """Returns the title and the status of each of the episode's files, in the order of play."""
    status = observation.task_status
    return [(each.title, status[each.task_id]) for each in all_formats().values() if each.task_id in status]


def file_number(observation: Observation) -> int:
    return sum(status != "waiting" for status in observation.task_status.values())


def previous_file_result(observation: Observation) -> Text | None:
    """Describes how the previous file ended, if this observation is the first of a new file."""
    number, files = file_number(observation), file_statuses(observation)
    if observation.attempts_left != ATTEMPTS or number < 2:
        return None
    (title, status), (following, _) = files[number - 2 : number]
    ending = f"Solved: the {title} is repaired." if status == "solved" else failure_message(title)
    news = f"A new file follows: the {following}, file {number} of {len(files)}, with {ATTEMPTS} attempts."
    return result_widget(f"{ending} {news}", "good" if status == "solved" else "bad")


def failure_message(title: str) -> str:
    return f"Not solved: the {title} was not repaired in {ATTEMPTS} attempts."


def result_widget(verdict: str, tone: Tone) -> Text:
    return Text(title="Last attempt", text=verdict, tone=tone, result=True)
