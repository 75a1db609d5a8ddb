"""The base class of the JSON and YAML formats, which are validated by a schema and judged by check-jsonschema."""

import json
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from envhost import GradingFailed
from envhost_configdebug.common.base import (
    MAX_BYTES,
    Difficulty,
    Facts,
    Fault,
    FaultKind,
    Finding,
    Format,
    Sample,
    Schema,
    ToolVerdict,
)
from envhost_configdebug.common.tools import run_tool
from envhost_configdebug.documents.schemas import schema_faults
from envhost_configdebug.documents.schemas.json_schema import JsonSchema, shipped
from envhost_configdebug.documents.syntax.nodes import Node, add_facts

_ANY_SETTINGS = {"type": ["object", "array"]}

# Starting check-jsonschema takes longer than a hundred checks, so one process runs its command for every file.
_CHECK_EACH = """
import json, sys
from click.testing import CliRunner
from check_jsonschema import main
for name in sys.argv[1:]:
    flags = ["--no-cache", "--disable-formats", "*", "--schemafile", name.partition("/")[0] + "/schema.json"]
    result = CliRunner().invoke(main, [*flags, name])
    print(json.dumps([result.exit_code == 0, result.output]))
"""


class Documents(NamedTuple):
    roots: list[Node]
    schema: JsonSchema


def _by_schema(
    inject: Callable[[JsonSchema, str, Node, random.Random], Iterable[Fault]],
    text: str,
    tree: Documents,
    rng: random.Random,
) -> Iterator[Fault]:
    return (fault for root in tree.roots for fault in inject(tree.schema, text, root, rng))


def schema_kind(
    name: str, level: Difficulty, inject: Callable[[JsonSchema, str, Node, random.Random], Iterable[Fault]]
) -> FaultKind[Documents]:
    return FaultKind(name, level, partial(_by_schema, inject))


SCHEMA_KINDS = [
    schema_kind("misspelt-key", "easy", schema_faults.misspelt_key),
    schema_kind("quoted-number-or-boolean", "easy", lambda _, *file: schema_faults.quoted_value(*file)),
    schema_kind("misspelt-choice", "medium", schema_faults.misspelt_choice),
    schema_kind("missing-key", "medium", schema_faults.missing_key),
    schema_kind("value-for-list", "hard", lambda _, *file: schema_faults.value_for_list(*file)),
    schema_kind("unquoted-number", "hard", lambda _, *file: schema_faults.unquoted_value(*file)),
]


class SchemaFormat(Format[Documents]):
    """Without a schema, a document is valid if it is a mapping or a list."""

    schema = JsonSchema(_ANY_SETTINGS)

    def with_schema(self, schema: Schema) -> Self:
        return self._with(schema=_compiled(schema))

    def validate(self, tree: Documents) -> Iterable[Finding]:
        return [finding for root in tree.roots for finding in tree.schema.findings(root)]

    def meaning(self, tree: Documents) -> Facts:
        facts: Facts = {}
        for index, root in enumerate(tree.roots):
            add_facts(facts, root, (f"document {index + 1}",) if index else ())
        return facts

    def documents_of(self, text: str) -> list[str]:
        """Splits the text into documents, because check-jsonschema reads one document at a time."""
        return [text]

    def judge(self, files: Sequence[Sample], programs: Mapping[str, str]) -> list[ToolVerdict]:
        parts = {
            f"{index}/config{part or ''}.{self.file_type}": text
            for index, file in enumerate(files)
            for part, text in enumerate(self.documents_of(file.text))
        }
        schemas = {f"{n}/schema.json": json.dumps(_compiled(file.schema).schema) for n, file in enumerate(files)}
        done = run_tool([sys.executable, "-I", "-X", "utf8", "-c", _CHECK_EACH, *parts], parts | schemas, 120)
        if done.returncode:
            raise GradingFailed(f"check-jsonschema gave no verdict: {done.stderr.strip()[-300:]}")
        verdicts = [ToolVerdict(True)] * len(files)
        for name, line in zip(parts, done.stdout.splitlines(), strict=True):
            if not (verdict := ToolVerdict(*json.loads(line))).accepted:
                verdicts[int(name.partition("/")[0])] = verdict
        return verdicts


def _compiled(schema: Schema) -> JsonSchema:
    if schema is None:
        return SchemaFormat.schema
    if isinstance(schema, str):
        return shipped(schema.removeprefix("vendor."))
    if len(json.dumps(schema)) > MAX_BYTES:
        raise ValueError(f"the schema is larger than {MAX_BYTES // 1024} KiB")
    if outside := next(_outside_references(schema), None):
        raise ValueError(f"the schema refers to {outside[:200]}, and a $ref to another file is never followed")
    return JsonSchema(schema)


def _outside_references(schema: Any) -> Iterator[str]:
    pending = [schema]
    for part in pending:
        if isinstance(part, dict):
            targets = (part.get(key) for key in ("$ref", "$dynamicRef", "$recursiveRef"))
            yield from (target for target in targets if isinstance(target, str) and not target.startswith("#"))
        pending += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
