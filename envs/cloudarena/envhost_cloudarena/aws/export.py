"""Finds and parses the files that contain the AWS CLI's output."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from envhost import Model
from envhost.textfiles import open_text
from envhost_cloudarena.accounts.fleet.format import Name, Price
from envhost_cloudarena.aws.outputs import Described, Document
from envhost_cloudarena.aws.report import Report

MAX_FILE_BYTES = 256 << 20
MAX_FILES = 50_000
_NEXT_PAGE = ("NextToken", "Marker", "NextMarker")
_OUTPUTS = Document.model_fields.keys() - {"Label"}

DescribedT = TypeVar("DescribedT", bound=Described)


class ExportError(ValueError):
    """The files cannot become a fleet. The message names the file and the cause."""


class Additions(Model):
    """The user's own file, with what AWS cannot say."""

    prices: list[Price] | None = None
    dependencies: list[tuple[Name, Name]] | None = None


class Export:
    """The parsed contents of all input files. Raises `ExportError` if a file cannot be read."""

    def __init__(self, paths: Iterable[Path], report: Report) -> None:
        self.documents: list[tuple[Path, Document]] = []
        self.prices: list[Price] = []
        self.dependencies: list[tuple[str, str]] = []
        self._described: dict[tuple[str, str], tuple[Path, Described]] = {}
        self._report = report
        for path in _files(paths, report):
            values = list(_json_values(path))
            if not values:
                report.leave_out(str(path), "the file is empty, so the command that wrote it may have failed")
            for value in values:
                self._add(path, value)

    def all(self, kind: type[DescribedT]) -> list[DescribedT]:
        """Return all items of one kind, sorted by id so that the order of the files does not matter."""
        return [each for _, (_, each) in sorted(self._described.items()) if isinstance(each, kind)]

    def _add(self, path: Path, value: Any) -> None:
        if not isinstance(value, dict):
            raise ExportError(f"{path} is not a whole output of the AWS CLI; save it without --query")
        try:
            if value.keys() & _OUTPUTS:
                self._add_document(path, Document.model_validate(value))
            elif value.keys() & Additions.model_fields.keys() and "resources" not in value:
                additions = Additions.model_validate(value)
                self.prices += additions.prices or ()
                self.dependencies += additions.dependencies or ()
            else:
                self._report.leave_out(str(path), "it is not the output of a command that is read")
                return
        except ValidationError as error:
            fault = error.errors()[0]
            raise ExportError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
        if any(value.get(key) for key in _NEXT_PAGE):
            self._report.warn(str(path), "another page follows this one; whatever was not saved is missing")

    def _add_document(self, path: Path, document: Document) -> None:
        self.documents.append((path, document))
        for each in document.described():
            # The key includes the kind, because a database and its reservation may have the same id.
            first_path, first = self._described.setdefault((each.id, type(each).__name__), (path, each))
            if first != each:
                raise ExportError(
                    f"{first_path} and {path} describe {each.id!r} differently; give one export of one region"
                )


def _files(paths: Iterable[Path], report: Report) -> list[Path]:
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        for each in sorted(path.rglob("*")):
            if each.is_dir() or any(part.startswith(".") for part in each.relative_to(path).parts):
                continue
            if each.suffix.lower() == ".json":
                files.append(each)
            else:
                report.leave_out(str(each), "in a folder, only files that end in .json are read")
    if len(files) > MAX_FILES:
        raise ExportError(f"there are {len(files):,} files, and the limit is {MAX_FILES:,}")
    return files


def _json_values(path: Path) -> Iterator[Any]:
    """Yield each JSON value in a file. There can be several, if a shell loop appended to the file."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ExportError(f"{path} is too large: the limit is {MAX_FILE_BYTES >> 20} MiB a file")
        with open_text(path) as file:
            text = file.read()
    except (OSError, UnicodeError) as error:
        raise ExportError(f"cannot read {path}: {error}") from None
    decoder, position = json.JSONDecoder(), 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise ExportError(f"{path} is not JSON ({error}); save it with --output json") from None
        yield value
