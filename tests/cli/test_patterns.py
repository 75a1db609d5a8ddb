"""Python before 3.11.5, as in Debian 12, mismatches `(?:...)*+`. It matches the equivalent `(?>...)*+` correctly."""

import re
import tomllib

from harness.tools import ROOT

TOKEN = re.compile(r"\\.|(\(\?>|\()|(\))((?:[*+?]|\{[\d,]+\})\+)?")


def unsafe_groups(source):
    """Where each group begins that has a possessive quantifier and is not atomic."""
    opened = []
    for token in TOKEN.finditer(source):
        if token[1]:
            opened.append(token)
        elif token[2] and opened and (start := opened.pop())[1] == "(" and token[3]:
            yield start.start()


def test_a_group_with_a_possessive_quantifier_is_atomic():
    assert list(unsafe_groups(r"(?>a|(?:b\))++)*+(?:c)*")) == [5]
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]["find"]["where"]
    sources = {path: path.read_text() for folder in folders for path in (ROOT / folder).glob("envhost*/**/*.py")}
    assert [(path.name, text[at : at + 40]) for path, text in sources.items() for at in unsafe_groups(text)] == []
