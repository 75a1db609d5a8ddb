"""The game tutorial, and the examples of other pages that use its environment without a service."""

import pytest

from tests.manual.blocks import changed, python, runs, shell
from tests.manual.tutorials import excerpts, is_shown
from tests.scaffold.test_new import PlainUp

PAGE, CHECKING = "docs/tutorials/game.md", "docs/guides/writing/checking.md"
EXCERPTS = excerpts(PAGE, "class ", "    def scenario", "    def reset", "    def text")


@pytest.mark.slow
@runs(PAGE, "sh", "envhost new", name="creating")
@runs(PAGE, "python", "    def step", name="new_step")
@runs(PAGE, "sh", "envhost check", name="checking")
@runs(CHECKING, "sh", "envhost check tally\n", name="same_command")
@runs(PAGE, "sh", "envhost up", name="serving")
@runs(PAGE, "python", "from envhost import Client", name="playing")
@runs(PAGE, "sh", "envhost eval", name="evaluating")
def test_the_tutorial(
    creating, new_step, checking, same_command, serving, playing, evaluating, tmp_path, monkeypatch, capsys
):
    shell(creating, tmp_path)
    source = (module := tmp_path / "tally/tally_env.py").read_text()
    assert [each for each in EXCERPTS if each not in source] == []
    old_step = source[source.index("    def step") : source.index("\n    def text")]
    module.write_text(changed(source, (old_step, new_step), ('version = "1"', 'version = "2"')))
    assert is_shown(PAGE, shell(checking, tmp_path))
    assert (same_command, serving) == (checking, "envhost up\n")
    with PlainUp(tmp_path) as service:
        monkeypatch.setenv("ENVHOST_URL", service.url)
        python(playing)
        assert is_shown(PAGE, capsys.readouterr().out)
        assert "Better on 10, the same on 0, worse on 0" in shell(evaluating, tmp_path, service.variables)


@pytest.mark.slow
@runs("docs/reference/environment.md", "python", name="playing")
@runs(CHECKING, "python", name="test")
@runs(CHECKING, "sh", "envhost check tally --only", name="failing")
def test_playing_and_checking_without_a_service(playing, test, failing, tmp_path):
    test = changed(test, ('"tally"', '"tally", only=["manifest"]'))  # The tutorial's test runs every check.
    (tmp_path / "examples.py").write_text(f"{playing}{test}test_it_keeps_the_contract()")
    shell("envhost new tally; python examples.py", tmp_path)
    module = tmp_path / "tally/tally_env.py"
    module.write_text(changed(module.read_text(), ("setup.rng()", "random.Random()")))
    assert shell(f"! {failing}", tmp_path).startswith("failed  same_again")
