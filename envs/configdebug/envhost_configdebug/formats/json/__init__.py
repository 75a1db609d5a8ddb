"""JSON files of any kind. Parsing is strict, unless the `tolerate` option is set."""

import json
import random
from collections.abc import Iterator, Sequence

from envhost_configdebug.common.base import Difficulty, Finding, Hints, Sample
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.schemas.schema_faults import schema_repairs
from envhost_configdebug.documents.schemas.schema_format import SCHEMA_KINDS, Documents, SchemaFormat
from envhost_configdebug.documents.schemas.settings import service_settings
from envhost_configdebug.documents.syntax import json_reader
from envhost_configdebug.documents.syntax.writer import shuffled
from envhost_configdebug.formats.json import syntax


class Json(SchemaFormat):
    file_type = "json"
    task_id = "task1_json"
    title = "JSON file"
    difficulty = "easy"
    language = "json"
    minimal = '{"name": "app"}\n'
    comment = ""
    fault_kinds = [*syntax.KINDS, *SCHEMA_KINDS]
    fallback_kinds = syntax.FALLBACK_KINDS

    def parse(self, text: str) -> Documents:
        return Documents([json_reader.load(text, self.tolerated)], self.schema)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        data, schema = service_settings(rng, difficulty)
        text = json.dumps(data, indent=rng.choice((2, 2, 4))) + "\n"
        return Sample(text, "It holds the settings of a service.", schema)

    def repairs(self, text: str, tree: Documents | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        return syntax.repairs(text, finding) if tree is None else schema_repairs(text, finding, hints)

    def report(self, finding: Finding) -> str:
        return f"config.json: line {finding.line}: {finding.message}"

    def without_comments(self, text: str) -> str:
        return json_reader.without_comments(text) if json_reader.COMMENTS in self.tolerated else text

    def likely_cause(self, tree: Documents | None, findings: Sequence[Finding]) -> str:
        if findings[0].message.startswith((json_reader.COMMENTS, json_reader.TRAILING_COMMA)):
            return "It looks like JSON with comments or trailing commas, which programs such as TypeScript read."
        return ""

    def rewrites(self, text: str, rng: random.Random) -> Iterator[str]:
        for indent in (None, "\t"):
            yield json.dumps(shuffled(json.loads(text), rng), indent=indent)


FORMAT = Json()
