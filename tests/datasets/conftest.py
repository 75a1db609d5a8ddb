import json

import pytest

from harness.service import Service, eventually
from tests.datasets.quiz import QUIZ, rows
from tests.support.keys import with_admin


class QuizService(Service):
    """In `keys` mode, with ten questions in the file. Its own client is an admin's."""

    def __init__(self, folder):
        super().__init__(folder, [QUIZ], access="keys")
        self.file = self.folder / "quiz.jsonl"
        self.write(rows(10))

    @property
    def variables(self):
        return super().variables | {"QUIZ_FILE": str(self.file), "ENVHOST_API_KEY": getattr(self, "admin_key", "")}

    def write(self, rows):
        self.file.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def serve(self, rows):
        """Replace the file, and the replica with one that has read it."""
        before = self.file_task()["data_digest"]
        self.write(rows)
        self.kill("env")
        eventually(lambda: self.file_task().get("data_digest", before) != before, what="a new digest")

    def file_task(self):
        return next((env["tasks"][0] for env in self.http.get("/v1/envs").json()["envs"] if env["tasks"]), {})


@pytest.fixture(scope="package")
def quiz(tmp_path_factory):
    with with_admin(QuizService(tmp_path_factory.mktemp("quiz"))) as running:
        yield running
