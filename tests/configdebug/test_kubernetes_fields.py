"""The table of Kubernetes fields against a real server's OpenAPI description.

To write the table anew from the installed server, run this test with ENVHOST_RECORD_GOLDEN=1.
"""

import os
from collections import Counter
from pathlib import Path

import pytest

from envhost_configdebug.formats.kubernetes.syntax import catalog
from tests.support import kube

TABLE = Path(catalog.__file__).with_name("fields.txt")
HEADER = """\
# The kinds that Kubernetes 1.34 serves, and their fields. tests/configdebug/test_kubernetes_fields.py writes it.
# A kind: apiVersion/Kind, then its type. A type: its name, then field:type with ! if required.
# []T is a list, {}T a map, and A|B a choice of strings.
"""
SCALARS = {"Quantity": "quantity", "IntOrString": "intstr", "Time": "time", "MicroTime": "time"}


def describe(session):
    schemas, creatable = {}, set()
    for path in session.get("/openapi/v3")["paths"]:
        if path[-1].isdigit():
            schemas |= session.get(f"/openapi/v3/{path}")["components"]["schemas"]
            for each in session.get(f"/{path}")["resources"]:
                if "/" not in each["name"] and "create" in each["verbs"]:
                    creatable.add(f"{path.partition('/')[2]}/{each['kind']}")
    uses = Counter(name.rpartition(".")[2] for name in schemas)
    types = {}

    def named(name):
        schema, short = schemas[name], name.rpartition(".")[2]
        if "properties" not in schema:
            return SCALARS.get(short, "any")
        short = short if uses[short] == 1 else ".".join(name.split(".")[-3:])
        if short not in types:
            types[short] = []
            for field, inner in schema["properties"].items():
                types[short].append(f"{field}:{type_of(inner)}{'!' * (field in schema.get('required', ()))}")
        return short

    def type_of(schema):
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            return named(reference.rpartition("/")[2])
        if schema["type"] == "array":
            return "[]" + type_of(schema["items"])
        if schema["type"] == "object":
            return "{}" + type_of(schema["additionalProperties"])
        choices = [choice for choice in schema.get("enum", ()) if choice]
        if choices and " " not in "".join(choices):
            return "|".join(choices) + "|" * (len(choices) == 1)
        return schema["format"] if schema.get("format") in ("int32", "int64", "byte") else schema["type"]

    lines = []
    for name, schema in schemas.items():
        for served in schema.get("x-kubernetes-group-version-kind", ()):
            kind = "{group}/{version}/{kind}".format(**served).lstrip("/")
            if kind in creatable:
                lines.append(f"{kind} {named(name)}")
    return sorted(lines) + sorted(" ".join([name, *fields]) for name, fields in types.items())


def fields(lines):
    rows = [line.split() for line in lines if not line.startswith("#")]
    return {(row[0], word.partition(":")[0]) for row in rows for word in row[1:]}


@pytest.mark.slow
def test_every_kind_and_field_in_the_table_is_one_that_the_server_has():
    with kube.apiserver() as server:
        served = describe(server.session)
    if os.environ.get("ENVHOST_RECORD_GOLDEN"):
        TABLE.write_text(HEADER + "\n".join(served) + "\n")
    table = fields(TABLE.read_text().splitlines())
    assert ("Container", "imagePullPolicy") in table
    assert table <= fields(served)
