"""A Griffe extension that finds the members of a public class that its source does not show directly.

The generated pages, the site and the test of the docstrings all use it.
"""

import ast
import copy
from typing import Any

import griffe

_HIDDEN_BASES = ("BaseEnvironment", "Description")
"""These classes are not public, so their members are shown with their public subclasses, as a private class's are."""


class CompleteMembers(griffe.Extension):
    def on_attribute_instance(self, *, node: Any, attr: griffe.Attribute, **_: Any) -> None:
        """Use the `description` of a Pydantic field as its docstring."""
        for keyword in getattr(getattr(node, "value", None), "keywords", ()):
            if keyword.arg == "description" and isinstance(keyword.value, ast.Constant) and not attr.docstring:
                attr.docstring = griffe.Docstring(str(keyword.value.value), parent=attr)

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """Add the blocking client's methods, and the members that are inherited from a class that is not public."""
        for name, member in list(cls.members.items()):
            if isinstance(member, griffe.Attribute) and str(member.value).startswith("_blocking("):
                assert isinstance(member.value, griffe.ExprCall)
                original = cls.modules_collection[member.value.arguments[0].canonical_path]  # type: ignore[union-attr]
                _copy_into(cls, name, original).labels = set()  # The copy is not `async`.
        for name, inherited in cls.inherited_members.items():
            owner = inherited.final_target.parent
            if owner in cls.resolved_bases and (owner.name.startswith("_") or owner.name in _HIDDEN_BASES):
                _copy_into(cls, name, inherited.final_target)


def _copy_into(cls: griffe.Class, name: str, original: griffe.Object) -> griffe.Object:
    member = copy.copy(original)
    member.aliases, member.parent = {}, cls
    cls.members[name] = member
    return member
