"""A service that hosts `graded` too, with the means to steer its graders."""

from harness.calls import new_id
from harness.service import COUNTER, Service, eventually
from tests.archive.playing import play

GRADED = "tests.worker.graded:Graded"


class GradingService(Service):
    def __init__(self, folder, envs=(GRADED, COUNTER), **settings):
        super().__init__(folder, envs, **settings)

    @property
    def variables(self):
        return super().variables | {"GRADED_FOLDER": str(self.folder)}

    def second_worker(self, **settings):
        variables = self.processes("worker")[0].environ()
        variables |= {f"ENVHOST_{name.upper()}": str(value) for name, value in settings.items()}
        self._others.append(self._spawn("envhost_worker", variables=variables))

    def play(self, *actions, **reset):
        return play(self, *actions or [{}], env="graded", **reset)

    def play_gated(self, **reset):
        """An ended episode, and the file that its `gated` grader waits for."""
        gate = self.folder / new_id()
        return self.play({"extra": {"gate": gate.name}}, **reset), gate


def tries_at(gate, count):
    """The processes of the tries that have reached a gate, once there are `count`."""
    path = gate.with_suffix(".tries")
    eventually(lambda: path.exists() and len(path.read_text().split()) >= count, 120, "a grader at its gate")
    return [int(each) for each in path.read_text().split()]
