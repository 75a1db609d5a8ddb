"""Which files count as an environment's code."""

import shutil
import sys

import pytest

from envhost.discovery import load_environment
from envhost.server.audit import describe
from envhost.source_files import code_digest, source_files
from tests.editing.author import assign, write_env

MAIN = """
import json, helper as h
from parts import (
    first,  # and, unused
    second,
)
POLICY = HERE / "policy.md"
TABLES = HERE / "tables"
ROWS = f"rows-{split}.csv"
KIND, PLACE, UP = "results", "/etc/hostname", "../outside.txt"
SAVED = "Größen [new] (2).csv"
LOG = "calls.log"

def later():
    import lazy
"""
FILES = {
    "main.py": MAIN,
    "helper.py": "def broken(:",
    "lazy.py": "",
    "parts/__init__.py": "",
    "parts/first.py": "from .deep import inner",
    "parts/second.py": "open('words/a.txt')",
    "parts/words/a.txt": "",
    "parts/deep/inner.py": "from .. import third; HERE.parents[2] / 'above.txt'",
    "above.txt": "",
    "parts/third.py": "import plugins",
    "plugins/__init__.py": "importlib.import_module(name)",
    "plugins/more/one.py": "",
    "policy.md": "",
    "Größen [new] (2).csv": "",
    "tables/orders.json": "",
    "rows-test.csv": "",
}
OTHERS = ["unused.py", "plugins/test_one.py", "export.jsonl", "results/a.json", "calls.log", "../outside.txt"]
OF_THE_SERVICE = ["tables/lock", "tables/archive.sqlite-wal", "tables/inventory.json", "tables/redis/a.aof"]
LEFT_BY_EDITORS = ["tables/.orders.json.swp", "tables/orders.json~", "tables/#orders.json#", "tables/4913"]


def test_the_sources_are_what_the_module_imports_and_names(tmp_path):
    root = tmp_path / "env"
    for name, text in (FILES | dict.fromkeys(OTHERS + OF_THE_SERVICE + LEFT_BY_EDITORS, "")).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    assert {str(each.relative_to(root)) for each in source_files(root, "main")} == set(FILES)


def test_other_installed_packages_are_not_sources(tmp_path):
    (root := tmp_path / "site-packages").mkdir()
    (root / "main.py").write_text("import library")
    (root / "library.py").touch()
    assert source_files(root, "main") == {root / "main.py"}


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def afresh(folder):
        sys.modules.pop("pay_env", None)
        return load_environment(str(folder))

    yield afresh
    sys.modules.pop("pay_env", None)


def test_the_digest_follows_the_content_and_not_the_place_or_the_line_ends(tmp_path, load):
    module = write_env(tmp_path, "pay")
    digests = [code_digest(type(load(module.parent)))]
    copy = shutil.copytree(module.parent, tmp_path / "another" / "name")
    (copy / module.name).write_bytes(module.read_bytes().replace(b"\n", b"\r\n"))
    (copy / "notes.py").touch()
    assert code_digest(type(load(copy))) == digests[0]
    assign(module, PAY=2)
    digests.append(code_digest(type(load(module.parent))))
    module.with_name("word.txt").write_text("other")
    digests.append(code_digest(type(load(module.parent))))
    assert len(set(digests)) == 3


@pytest.mark.parametrize("mistake", ["12", [1]])
def test_earlier_versions_must_be_a_list_of_texts(tmp_path, load, mistake, caplog):
    assign(module := write_env(tmp_path, "pay"), earlier_versions=mistake)
    assert describe(load(module.parent)).earlier_versions == []
    assert "earlier_versions has no effect on envhost, because it is not a list of strings" in caplog.text


@pytest.mark.parametrize("value", ["{'grep': 'Finds a line.'}", "-1", "lambda self: 1", "property(lambda self: 1 / 0)"])
def test_a_released_environment_may_use_a_later_attribute_s_name_for_itself(tmp_path, load, value):
    module = write_env(tmp_path, "pay")
    own = f"earlier_versions = step_deadline_s = tool_help = reference = {value}"
    module.write_text(module.read_text().replace("earlier_versions = ()", own))
    described = describe(load(module.parent))
    assert (described.earlier_versions, described.step_deadline_s, len(described.tools)) == ([], None, 1)


def test_a_data_sets_rows_are_watched_but_are_no_part_of_the_digest(tmp_path, load):
    module = write_env(tmp_path, "pay")
    task = 'Task("pay", "Pay", "easy", dataset=Dataset(Path(__file__).with_name("rows.csv"), holdout=0))'
    module.write_text("from envhost import Dataset" + module.read_text().replace('Task("pay", "Pay", "easy")', task))
    digests = set()
    for answer in (1, 2):
        module.with_name("rows.csv").write_text(f"question,answer\nWhich?,{answer}\n")
        digests.add(describe(load(module.parent)).code_digest)
    assert len(digests) == 1
    assert module.with_name("rows.csv") in source_files(module.parent, "pay_env")
