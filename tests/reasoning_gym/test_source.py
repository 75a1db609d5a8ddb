"""How the word `reasoning-gym` is resolved. None of this needs the extra."""

import sys
from importlib import metadata

import pytest

from envhost.discovery import LoadError, load_environment
from envhost_cli.configuration import ConfigFile
from envhost_cli.local.environments import environments


def test_it_is_served_only_when_it_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reasoning-gym").mkdir()  # Such as a clone of the library.
    for asked in ([], ["reasoning-gym"]):
        targets = [each.target for each in environments(asked, only=False, file=ConfigFile())]
        assert [target for target in targets if "reasoning" in target] == asked


@pytest.mark.parametrize("release", [None, "0.1.26"])
def test_without_the_audited_release_the_message_says_how_to_install_it(release, monkeypatch):
    def version(name):
        if not release:
            raise metadata.PackageNotFoundError(name)
        return release

    monkeypatch.setattr(metadata, "version", version)
    monkeypatch.delitem(sys.modules, "envhost_reasoning_gym", raising=False)
    with pytest.raises(LoadError, match=rf"{release or 'none'} is installed; .* pip install '\.\[reasoning-gym\]'"):
        load_environment("reasoning-gym")
