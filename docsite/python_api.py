"""Lists the public Python API. Griffe reads the source files, so nothing is imported, not even torch."""

import functools
from collections.abc import Iterator

import griffe

from docsite import ROOT
from docsite.members import CompleteMembers
from docsite.tables import table

Member = griffe.Object | griffe.Alias

PUBLIC = {
    "envhost": [
        "envhost.Environment",
        "envhost",
        "envhost.discovery.load_environment",
        "envhost.classifier.Classifier",
    ],
    "client": ["envhost.client.Client", "envhost.client.Session", "envhost.client"],
    "checker": ["envhost.checker"],
    "views": ["envhost.views"],
    "verifiers": ["envhost.verifiers"],
    "traces": ["envhost.traces"],
    "adapters": ["envhost_agents.adapters", "envhost_agents.adapters.sb3", "envhost_agents.adapters.skyrl"],
    "evaluation": ["envhost_agents.evaluation"],
    "training": ["envhost_agents.training"],
}
"""The modules and the single names that each page describes. A name stands where it is first listed."""


@functools.cache
def _packages() -> griffe.ModulesCollection:
    paths, extensions = [ROOT / "libs/envhost", ROOT / "agents"], griffe.load_extensions(CompleteMembers)
    loader = griffe.GriffeLoader(search_paths=paths, extensions=extensions, allow_inspection=False)
    for package in ("envhost", "envhost_agents"):
        loader.load(package, try_relative_path=False)
    return loader.modules_collection


def names(page: str) -> dict[str, Member]:
    """Return a page's classes and functions by their public paths."""
    found: dict[str, Member] = {}
    for path in PUBLIC[page]:
        listed = _packages()[path]
        members = [each for each in listed.members.values() if _is_public(each)] if listed.is_module else [listed]
        found |= {each.path: each for each in members}
    if page == "envhost":  # The client's names have a page of their own.
        found = {path: each for path, each in found.items() if not each.canonical_path.startswith("envhost.client.")}
    return found


def _is_public(member: Member) -> bool:
    return member.is_public and not member.is_module


def methods(member: Member) -> list[Member]:
    """Return the public methods of a class, without those that it inherits from another public class."""
    members = member.members.values() if member.is_class else []
    return [each for each in members if each.is_function and not each.name.startswith("_")]


def reference(page: str) -> str:
    """Return a table of a page's names, followed by a table of each class's methods."""
    return "\n\n".join(_sections(names(page)))


def _sections(members: dict[str, Member]) -> Iterator[str]:
    rows = [(f"`{path}`", _summary(each), _source_link(each)) for path, each in members.items()]
    yield table(["Name", "Summary", "Source"], rows)
    for member in members.values():
        if found := methods(member):
            yield f"## {member.name}"
            yield table(["Method", "Summary"], [(f"`{each.name}`", _summary(each)) for each in found])


def _summary(member: Member) -> str:
    return member.docstring.value.partition("\n\n")[0] if member.docstring else ""


def _source_link(member: Member) -> str:
    path = member.filepath
    assert not isinstance(path, list)  # Only a namespace package has several paths.
    return f"[{path.name}](../../../{path.relative_to(ROOT).as_posix()})"
