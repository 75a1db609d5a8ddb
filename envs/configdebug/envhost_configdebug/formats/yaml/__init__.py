"""YAML 1.2 files of any kind, with one document or several."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence

from envhost_configdebug.common.base import Difficulty, Finding, Hints, Sample
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.schemas import schema_faults
from envhost_configdebug.documents.schemas.schema_format import SCHEMA_KINDS, Documents, SchemaFormat, schema_kind
from envhost_configdebug.documents.schemas.settings import service_settings
from envhost_configdebug.documents.syntax import writer, yaml_reader
from envhost_configdebug.documents.syntax.nodes import Node, Route
from envhost_configdebug.documents.syntax.yaml_syntax import fallback_faults, syntax_faults, syntax_repairs

_COMMENTS: dict[Route, str] = {
    ("server",): "Where the service listens",
    ("database",): "The password comes from the environment",
    ("jobs",): "Times are in UTC",
    ("upstreams",): "Traffic is shared by weight",
    ("retry",): "For calls to other services",
}


class Yaml(SchemaFormat):
    file_type = "yaml"
    task_id = "task2_yaml"
    title = "YAML file"
    difficulty = "easy"
    language = "yaml"
    minimal = "name: app\n"
    fault_kinds = [
        *syntax_faults(lambda tree: tree.roots),
        *SCHEMA_KINDS,
        schema_kind("outdented-key", "hard", lambda _, *file: schema_faults.outdented_key(*file)),
    ]
    fallback_kinds = fallback_faults(lambda tree: tree.roots)

    def parse(self, text: str) -> Documents:
        roots = [root for root in yaml_reader.load_all(text, tolerated=self.tolerated) if root.value is not None]
        return Documents(roots or [Node(None, 1, 0, 0)], self.schema)

    def generate(self, rng: random.Random, difficulty: Difficulty) -> Sample:
        data, schema = service_settings(rng, difficulty)
        for section in data.values():
            for key, value in section.items() if isinstance(section, dict) else ():
                section[key] = writer.Flow(value) if isinstance(value, list) and rng.random() < 0.4 else value
        text = writer.dump(data, writer.random_style(rng, _COMMENTS))
        return Sample(text, "It holds the settings of a service.", schema)

    def repairs(self, text: str, tree: Documents | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        return syntax_repairs(text, finding) if tree is None else schema_faults.schema_repairs(text, finding, hints)

    def documents_of(self, text: str) -> list[str]:
        parts = re.split(r"(?m)^(?=---(?:\s|$))", text)
        return [part for part in parts if re.search(r"(?m)^(?:--- +)?[ \t]*(?!---)[^\s#%]", part)] or [text]

    def report(self, finding: Finding) -> str:
        return f"config.yaml: line {finding.line}: {finding.message}"

    def rewrites(self, text: str, rng: random.Random) -> Iterable[str]:
        return writer.rewritten([root.value for root in self.parse(text).roots], rng)


FORMAT = Yaml()
