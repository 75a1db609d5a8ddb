"""The error that evaluations and training runs share."""

from envhost.description import Description
from envhost.errors import EnvhostError


class RunError(EnvhostError):
    """A run cannot start or continue with its settings."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid", message)
        self.args = (message,)

    def __str__(self) -> str:
        return self.message


def require_task(env: Description, task: str, refusal: type[RunError]) -> None:
    known = [each.id for each in env.tasks]
    if task in env.left_out_tasks:
        raise refusal(f"{env.name} leaves out the task {task!r}: {env.left_out_tasks[task]}")
    if task not in known:
        advice = f"choose from {', '.join(known)}" if known else "it lists none, but its reset is sent any --option"
        raise refusal(f"{env.name} has no task {task!r}; {advice}")
