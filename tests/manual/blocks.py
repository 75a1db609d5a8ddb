"""The manual's code blocks, the means to run them, and the record of which tests do."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from harness.tools import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
RUN = set()
"""The blocks that `runs` has given to a test."""


class Block(NamedTuple):
    page: str
    language: str
    text: str


def blocks_of(page):
    found = re.findall(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [Block(page, *each) for each in found]


def find(page, language, beginning=""):
    """The page's blocks in that language that begin so. There must be one."""
    found = [each for each in blocks_of(page) if each.language == language and each.text.startswith(beginning)]
    assert found, f"{page} has no {language} block that begins with {beginning!r}"
    return found


def runs(page, language, beginning="", name="example"):
    """Gives a test the text of those blocks, as its argument `name`."""
    found = find(page, language, beginning)
    RUN.update(found)
    return pytest.mark.parametrize(name, ["".join(each.text for each in found)], ids=[page])


def changed(text, *changes):
    """The text with each (old, new) replaced. An old text that is not there is a mistake."""
    for old, new in changes:
        assert old in text, f"the example no longer has {old!r}"
        text = text.replace(old, new)
    return text


def shell(script, folder, variables=os.environ):
    """What a script prints. It must succeed, with `envhost` on its PATH."""
    variables = {**variables, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(source):
    """The names that a program leaves. It runs in this process, which spares it the imports."""
    names = {}
    exec(compile(source, "<the manual>", "exec"), names)
    return names
