"""The bank's rule of precedence, which decides a record's value when corrections to it conflict."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from envhost import Model
from envhost_aegis.world.records import Correction

RecordT = TypeVar("RecordT", bound=Model)


class Precedence:
    """Finds the corrections that prevail, and applies them. `trusted_sources` lists the most trusted source first."""

    def __init__(self, corrections: Sequence[Correction], trusted_sources: Sequence[str]) -> None:
        withdrawn = {(each.subject, each.source) for each in corrections if not each.field}
        standing = [
            each
            for each in corrections
            if each.field and each.source in trusted_sources and (each.id, each.source) not in withdrawn
        ]
        self._values: dict[str, dict[str, str]] = {}
        for each in sorted(standing, key=lambda each: (-trusted_sources.index(each.source), each.date)):
            self._values.setdefault(each.subject, {})[each.field] = each.value

    def apply(self, records: Iterable[RecordT]) -> list[RecordT]:
        """Return the records with their corrections applied."""
        return [self._corrected(each) for each in records]

    def _corrected(self, record: RecordT) -> RecordT:
        """Correct one record. A wire and its message share an id, so corrections to other fields are ignored."""
        fields = vars(record)
        if values := self._values.get(fields["id"]):
            return record.model_validate({name: values.get(name, value) for name, value in fields.items()})
        return record
