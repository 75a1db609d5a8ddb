"""The generated reference: it is up to date and complete, and its example works."""

import inspect
import re
import tomllib

import pytest

from docsite import python_api, routes, settings
from docsite.pages import generate
from envhost.config import Config
from harness.tools import ROOT
from tests.manual.blocks import runs


@pytest.fixture(scope="module")
def pages():
    return generate()


def test_the_generated_pages_are_up_to_date(pages):
    stale = [page for page, text in pages.items() if not (ROOT / page).exists() or (ROOT / page).read_text() != text]
    assert stale == [], "run `python -m docsite`, and commit the pages that it writes"


@runs("docs/reference/configuration.md", "toml")
def test_the_example_of_envhost_toml_is_valid(example):
    assert Config.model_validate(tomllib.loads(example)).envs["desk"].sandbox.network


def test_the_settings_are_those_that_the_code_and_compose_read(pages):
    read = {f"ENVHOST_{name.upper()}" for each in settings.SERVICES for name in inspect.signature(each).parameters}
    read = {name for name in read if not name.startswith("ENVHOST__")}  # These are pydantic-settings' own arguments.
    read |= set(re.findall(r"\$\{(ENVHOST_\w+)", (ROOT / "docker-compose.yml").read_text()))
    for folder in ("libs", "services", "cli", "agents"):
        for source in (ROOT / folder).rglob("*.py"):
            read |= set(re.findall(r'"(ENVHOST_\w+)"', source.read_text()))
    assert set(re.findall(r"^\| `(ENVHOST_\w+)`", pages["docs/reference/settings.md"], re.MULTILINE)) == read


def test_every_route_is_listed_and_described(pages):
    assert [route for route in routes.native() if f"`{route}`" not in pages["docs/reference/routes.md"]] == []
    every = routes.native() | routes.openenv()
    assert [route for route, each in every.items() if not (each["summary"] and each["description"])] == []


def undescribed_fields(schema):
    schema = routes.resolve(schema)
    for name, field in schema.get("properties", {}).items():
        if "description" not in field and name != "op":  # msgspec adds `op`, which the batch's `ops` explains.
            yield f"{schema['title']}.{name}"
        yield from undescribed_fields(field)
    for inner in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
        yield from undescribed_fields(inner)


def test_every_parameter_and_request_field_is_described():
    missing = []
    for route, operation in routes.native().items():
        missing += [f"{route} {each['name']}" for each in operation.get("parameters", ()) if "description" not in each]
        missing += undescribed_fields(routes.json_schema(operation.get("requestBody", {})))
    assert missing == []


def undocumented_arguments(function, *docstrings):
    sections = [section for each in filter(None, docstrings) for section in each.parse("google", warnings=False)]
    named = {each.name.lstrip("*") for section in sections if section.kind == "parameters" for each in section.value}
    return [each.name for each in function.parameters if each.name not in {"self", "cls", *named}]


def gaps_in(path, member):
    if not member.docstring:
        yield f"{path} has no docstring"
    elif member.is_function:
        yield from (f"{path}({name})" for name in undocumented_arguments(member, member.docstring))
    elif member.is_class and (init := member.members.get("__init__")) and init.lineno:  # A dataclass's has no line.
        yield from (f"{path}({name})" for name in undocumented_arguments(init, member.docstring, init.docstring))
    for method in python_api.methods(member):
        yield from gaps_in(f"{path}.{method.name}", method)


@pytest.mark.parametrize("page", python_api.PUBLIC)
def test_every_public_name_has_a_docstring_that_documents_its_arguments(page):
    names = python_api.names(page)
    assert names
    assert [gap for path, member in names.items() for gap in gaps_in(path, member)] == []
