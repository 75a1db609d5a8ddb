"""Reads the user's questions for `envhost new --kind qa`, and provides the data files and the template's values."""

import enum
import json
import re
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from envhost import Questions, Split
from envhost.datasets.rows import encode_row
from envhost.datasets.sources import is_hub_name
from envhost.environment import SPLITS
from envhost.verifiers import VerifierError, final_answer, same_number
from envhost.verifiers.numbers import is_number
from envhost_cli.errors import CommandError

_ROWS_LOOKED_AT = 100_000
_WORDS_OF_A_SHORT_ANSWER = 8
_LATEX = re.compile(r"\\[a-z]{2,}|[\w)}]\^[\w({]")
_JUDGE_CONFIG = """\
[models.judge]  # any OpenAI-compatible server
url = "http://127.0.0.1:8080/v1"
model = "my-model"
# api_key_env = "JUDGE_API_KEY"
"""


class Verifier(enum.StrEnum):
    text = "text"
    number = "number"
    math = "math"
    judge = "judge"


@dataclass
class QuestionSource:
    """A source of questions. The constructor reads it, so an unusable file is rejected before anything is written."""

    source: str
    holdout: bool
    question: Sequence[str]
    answer: str | None
    verifier: Verifier | None

    def __post_init__(self) -> None:
        self._rows = Questions(
            self.source, question=self.question, answer=self.answer, holdout=None if self.holdout else 0
        )
        self._splits: list[Split] = (
            [split for split in SPLITS if self._rows.sizes[split]] if self.holdout else ["train"]
        )
        rows = islice(chain.from_iterable(map(self._rows.rows, self._splits)), _ROWS_LOOKED_AT)
        self._answers = [final_answer(answer) for row in rows for answer in row["answers"]]
        self.verifier = self.verifier or _fitting_verifier(self._answers)
        if self.verifier is Verifier.number:
            _require_numbers(self._answers)
        self._suffix = None if is_hub_name(self.source) else Path(self.source).suffix.lower()

    def values(self) -> dict[str, str]:
        """Return the values for the template's placeholders."""
        is_judged = self.verifier is Verifier.judge
        names = ["AsyncEnvironment", "Context"] if is_judged else ["Environment"]
        function = "judge" if is_judged else f"same_{self.verifier}"
        needs = ["pyarrow>=15"] if self._suffix == ".parquet" else ["chardetng-py>=0.3.5", "webencodings>=0.5"]
        needs += ["math-verify>=0.9"] * (self.verifier is Verifier.math)
        return {
            "imports": ", ".join([*names, "Model", "Outcome", "Questions", "Setup", "Task"]),
            "base": names[0],
            "define": "async def" if is_judged else "def",
            "context": ", ctx: Context" if is_judged else "",
            "verifier": function,
            "call": "await judge(ctx, scenario.question, " if is_judged else f"{function}(",
            "arguments": ", ".join(self._arguments()),
            "data_files": "questions.* ",
            "requirements": "".join(f"{each}\n" for each in needs),
        }

    def _arguments(self) -> list[str]:
        holdout = [] if self.holdout else ["holdout=0"]
        if self._suffix is None:
            files = ", ".join(f'"{split}": HERE / "questions.{split}.jsonl"' for split in self._splits)
            source = f"{{{files}}}" if self.holdout else 'HERE / "questions.train.jsonl"'
            return [source, 'question="question"', 'answer="answers"', *holdout]
        named = {"question": list(self.question), "answer": self.answer}
        columns = [f"{role}={json.dumps(value, ensure_ascii=False)}" for role, value in named.items() if value]
        return [f'HERE / "questions{self._suffix}"', *columns, *holdout]

    def write(self, folder: Path) -> None:
        """Write the data files. A Hugging Face data set is saved too, because a container may have no network."""
        if self._suffix:
            shutil.copyfile(Path(self.source).expanduser(), folder / f"questions{self._suffix}")
        for split in () if self._suffix else self._splits:
            with (folder / f"questions.{split}.jsonl").open("wb") as file:
                file.writelines(encode_row(row) + b"\n" for row in self._rows.rows(split))
        if self.verifier is Verifier.judge:
            (folder / "envhost.toml").write_text(_JUDGE_CONFIG, "utf-8")

    def report(self) -> str:
        sizes = self._rows.sizes
        if not self.holdout:
            lines = [f"Every split has all {sizes['train']:,} questions."]
        else:
            lines = [f"Questions: {', '.join(f'{size:,} in {split}' for split, size in sizes.items())}."]
        if self._suffix and not all(sizes.values()):
            lines.append("A split with no questions cannot be played. Add more, or use --no-holdout.")
        if self.verifier is Verifier.judge:
            return "\n".join([*lines, "A model judges the answers. Name it in the folder's envhost.toml."])
        lines.append(f"Answers are compared by same_{self.verifier}. --verifier chooses another way.")
        if statistics.median(len(each.split()) for each in self._answers) > _WORDS_OF_A_SHORT_ANSWER:
            lines.append("The reference answers are long, so few replies will match them. Try --verifier judge.")
        return "\n".join(lines)


def _fitting_verifier(answers: list[str]) -> Verifier:
    if all(map(is_number, answers)):
        return Verifier.number
    is_math = [bool(_LATEX.search(each)) for each in answers]
    numbers = sum(map(is_number, answers))
    return Verifier.math if any(is_math) and 2 * (sum(is_math) + numbers) > len(answers) else Verifier.text


def _require_numbers(answers: list[str]) -> None:
    for answer in answers:
        try:
            same_number("", answer)
        except VerifierError:
            raise CommandError(f"--verifier number: the answer {answer[:60]!r} is not one number") from None
