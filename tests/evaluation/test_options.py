import pytest
from pydantic import BaseModel

from envhost_cli.errors import CommandError
from envhost_cli.options import read_options


class Place(BaseModel):
    name: str


class Options(BaseModel):
    place: Place | None = None
    names: list[str] = []
    text: str | None = None
    either: str | dict = ""


def read(tmp_path, key, content):
    (tmp_path / "file").write_bytes(content)
    return read_options([f"{key}=@{tmp_path / 'file'}"], schema=Options.model_json_schema)


@pytest.mark.parametrize(
    ("key", "is_json"),
    [("place", True), ("names", True), ("text", False), ("either", False), ("unknown", False), ("unknown:", True)],
)
def test_a_file_is_json_only_where_text_cannot_be_meant(tmp_path, key, is_json):
    assert read(tmp_path, key, b"[1]") == {key.removesuffix(":"): [1] if is_json else "[1]"}


def test_an_option_that_takes_either_gets_an_object_if_the_file_holds_one(tmp_path):
    assert read(tmp_path, "either", b'{"a": 1}') == {"either": {"a": 1}}
    assert read(tmp_path, "either", b"a: 1") == {"either": "a: 1"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_json_is_read_as_windows_saves_it(tmp_path, encoding):
    content = '{\r\n"name": "Café Zürich"\r\n}\r\n'.encode(encoding)
    assert read(tmp_path, "place", content) == {"place": {"name": "Café Zürich"}}


@pytest.mark.parametrize(("content", "words"), [(b"", "line 1"), (b"{\n'a': 1}", "line 2"), (b"[NaN]", "NaN is not")])
def test_a_file_that_is_not_json_is_refused_with_the_cause(tmp_path, content, words):
    with pytest.raises(CommandError, match=f"--option place: cannot read .*file as JSON: .*{words}"):
        read(tmp_path, "place", content)
