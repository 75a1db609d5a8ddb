"""What the environments' folders have in common: one manifest each, and no import circle."""

import graphlib
import shutil
import sys

import grimp
import pytest

from envhost.discovery import LoadError, folder_app, installed, load_environment, module_folder
from envhost.server.audit import REPORTS
from envhost_cli.configuration import ConfigFile
from envhost_cli.local.environments import environments
from harness.tools import ROOT

each_environment = pytest.mark.parametrize("name", ["aegis", "cloudarena", "configdebug"])


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("packaged_desk", None)


def write_package(folder, name="packaged_desk", app="packaged_desk:Desk"):
    """An environment that is not installed, with its manifest inside its package."""
    package = folder / name
    package.mkdir()
    (package / "__init__.py").write_text("from envhost_aegis import Aegis\n\nclass Desk(Aegis):\n    name = 'desk'\n")
    (package / "openenv.yaml").write_text(f"runtime: envhost\napp: {app}\n")
    return package


@each_environment
def test_no_module_imports_itself_through_others(name):
    """The import-linter contract compares siblings, so it misses a circle through a package's `__init__.py`."""
    graph = grimp.build_graph(f"envhost_{name}", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index(f"envhost_{name}.graders") < order.index(f"envhost_{name}.environment")


@each_environment
def test_the_only_manifest_is_in_the_package_and_serves_the_folder_too(name):
    folder = ROOT / "envs" / name
    env = load_environment(str(folder))
    assert type(env) is type(load_environment(name))
    assert list(folder.rglob("openenv.yaml")) == [module_folder(env) / "openenv.yaml"]
    assert not (module_folder(env) / "openenv.yaml").is_symlink()
    assert REPORTS["diagnostics"](env)["all_valid"]
    assert REPORTS["readme"](env) == (folder / "README.md").read_text()


def served():
    return [each.target for each in environments([], only=False, file=ConfigFile())]


@pytest.mark.parametrize("place", ["envs", "envs/aegis", "envs/aegis/envhost_aegis"])
def test_up_serves_each_environment_once_from_inside_the_checkout(place, monkeypatch):
    monkeypatch.chdir(ROOT / place)
    assert served() == list(installed())


def test_a_package_that_is_not_installed_loads_from_the_folder_around_it(tmp_path):
    write_package(tmp_path)
    (tmp_path / "README.md").write_text("About the desk")
    env = load_environment(str(tmp_path))
    assert (env.name, REPORTS["readme"](env)) == ("desk", "About the desk")


def test_up_finds_and_loads_a_package_that_is_not_installed(tmp_path, monkeypatch):
    write_package(tmp_path)
    monkeypatch.chdir(tmp_path)
    [target] = set(served()) - set(installed())
    assert load_environment(target).name == "desk"


def test_a_folders_own_manifest_comes_before_its_packages(tmp_path):
    write_package(tmp_path)
    shutil.copy(module_folder(load_environment("aegis")) / "openenv.yaml", tmp_path)
    assert folder_app(tmp_path) == "envhost_aegis:Aegis"


def test_a_folder_of_environments_is_not_itself_one(tmp_path):
    write_package(tmp_path, "tally", app="tally_env:Tally")
    assert folder_app(tmp_path) is None
    assert folder_app(ROOT / "envs") is None


def test_a_folder_with_two_packages_is_refused_and_its_readme_is_not_served(tmp_path):
    package = write_package(tmp_path)
    write_package(tmp_path, "other", app="other:Desk")
    (tmp_path / "README.md").write_text("About something else")
    with pytest.raises(LoadError, match="exactly one package"):
        load_environment(str(tmp_path))
    assert REPORTS["readme"](load_environment(str(package))) is None
