"""One task of an episode: a broken file, what the agent is told about it, and its answer key."""

from dataclasses import dataclass

from envhost_configdebug.common.base import AnyFormat, Difficulty, Schema
from envhost_configdebug.files.reading import ParsedFile
from envhost_configdebug.files.submission import read_submission
from envhost_configdebug.scoring.grade import AnswerKey, Grade


@dataclass(frozen=True)
class Puzzle:
    """One task of an episode. `format` already validates against `schema`."""

    format: AnyFormat
    schema: Schema
    difficulty: Difficulty
    description: str
    broken: str
    error: str
    key: AnswerKey

    def grade_answer(self, answer: str) -> tuple[ParsedFile, Grade]:
        """Extracts the file from an agent's answer, and returns the file and its grade."""
        submission = read_submission(self.format, answer, self.broken)
        return submission, self.key.grade(submission)
