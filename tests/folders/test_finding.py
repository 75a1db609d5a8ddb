"""Which folders are served, what is copied, and how the app is found. Nothing here needs OpenEnv or a service."""

import os
import sys
from pathlib import Path

import httpx
import pytest

from envhost.discovery import LoadError, load_environment
from envhost_cli.configuration import ConfigFile
from envhost_cli.errors import CommandError
from envhost_cli.local.environments import environments
from envhost_cli.local.openenv_folders import check_names, hint, named_folders
from envhost_cli.space.contents import gather
from envhost_launcher.engine import EngineError
from envhost_launcher.folders import copying, engine
from envhost_launcher.folders.project import Project
from tests.folders.serving import write_folder

APP = """
async def app(scope, receive, send):
    assert scope["type"] == "http"
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": f"{WORD} at {scope['path']}".encode()})
"""
MODELS = {"models.py": "WORD = 'found'"}
MAPPED = '[tool.setuptools]\npackage-dir = { "game_env" = ".", "game_env.server" = "server" }'
RELATIVE = "from ..models import WORD"


def manifest(app="server.app:app", name="game"):
    return {"openenv.yaml": f"name: {name}\nruntime: fastapi\napp: {app}\n"}


def server(imports):
    return {"server/app.py": imports + APP}


@pytest.fixture
async def start(tmp_path):
    """Starts a server of a folder with these files, in this Python, and gives its URL."""
    engines = []

    async def start(files, called="renamed-1.0"):
        imports = Project(write_folder(tmp_path / "code", MODELS | files), called).link(tmp_path / "links")
        engines.append(engine.FolderEngine("game", Path(sys.executable), imports, os.environ, 30))
        return (await engines[-1].start(None)).status.url

    start.engines = engines
    yield start
    for each in engines:
        for server_id in await each.servers():
            await each.remove(server_id)
        process, socket = each._fork_server
        socket.close()
        process.wait()


LAYOUTS = {
    "flat imports": manifest() | server("from models import WORD"),
    "relative imports": manifest() | server(RELATIVE),
    "relative, then flat": manifest() | server(f"try: {RELATIVE}\nexcept ModuleNotFoundError: from models import WORD"),
    "a mapped package": manifest() | server("from game_env.models import WORD") | {"pyproject.toml": MAPPED},
    "the manifest's name": manifest() | server("from game.models import WORD"),
    "an envs prefix": manifest("envs.old_env.server.app:app") | server("from envs.old_env.models import WORD"),
    "a package prefix": manifest("old_env.server.app:app") | server(RELATIVE),
    "no app": {"openenv.yaml": "name: game"} | server(RELATIVE),
    "a script": {
        "openenv.yaml": "runtime: fastapi",
        "pyproject.toml": f'[project.scripts]\nserver = "game_env.server.web:main"\n{MAPPED}',
        "server/web.py": RELATIVE + APP,
    },
    "src": manifest("inner.web:app") | {"src/inner/web.py": "WORD = 'found'" + APP},
    "a mapped subfolder": manifest("inner.web:app")
    | {"lib/web.py": "WORD = 'found'" + APP, "pyproject.toml": '[tool.setuptools.package-dir]\ninner = "lib"'},
    "a library's name": manifest(name="yaml") | server(f"from yaml import safe_load\n{RELATIVE}"),
    "a module of ours": manifest() | server("from engine import WORD") | {"engine.py": "WORD = 'found'"},
    "saved on Windows": server("from game_env.models import WORD")
    | {"openenv.yaml": "\ufeffruntime: fastapi\r\n", "pyproject.toml": f"\ufeff{MAPPED}".replace("\n", "\r\n")},
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
async def test_the_app_is_found(start, layout):
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        assert (await http.get(f"{await start(LAYOUTS[layout])}/health")).text == "found at /health"


@pytest.mark.slow
async def test_a_server_is_on_loopback_and_answers_only_under_its_random_path(start):
    url = httpx.URL(await start(LAYOUTS["flat imports"]))
    assert (url.host, httpx.get(url.join("/health"), trust_env=False).status_code) == ("127.0.0.1", 404)


@pytest.mark.slow
async def test_servers_do_not_share_the_random_numbers_of_the_libraries_that_were_loaded_for_them(
    start, tmp_path, monkeypatch
):
    libraries = write_folder(tmp_path / "libraries", {"openenv/core/env_server.py": "import numpy.random"})
    monkeypatch.setenv("PYTHONPATH", str(libraries))
    draw = "import random, sys; WORD = f\"{random.random()} {sys.modules['numpy.random'].random()}\""
    urls = [await start(manifest() | server(draw)), (await start.engines[0].start(None)).status.url]
    assert len({number for url in urls for number in httpx.get(f"{url}/", trust_env=False).text.split()[:2]}) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (server(f"{RELATIVE}\nimport absent"), r"No module named 'absent' \(server/app.py, line 2\)"),
        (server("def ("), r"SyntaxError: .*app.py, line 1"),
        (server("raise SystemExit('set GAME_DATA')"), "SystemExit: set GAME_DATA"),
        ({"server/app.py": ""}, "has no attribute 'app'"),
        ({"server/app.py": "app = None"}, "not an ASGI app"),
        (server("import os; print('out of luck'); os._exit(3)"), "ended as it started, and last printed: out of luck"),
        (manifest("server/app.py"), "must give `app` as MODULE:NAME"),
        ({"pyproject.toml": "[project"}, "pyproject.toml cannot be read: .*at end of document"),
        ({"pyproject.toml": "[project]\ndependencies = 'numpy'"}, "Expected `array`.*project.dependencies"),
    ],
)
async def test_an_app_that_cannot_start_gets_its_cause(start, files, cause):
    with pytest.raises(EngineError, match=cause):
        await start(manifest() | files)


@pytest.mark.slow
async def test_the_time_that_an_app_may_take_to_start(start, monkeypatch):
    monkeypatch.setattr(engine, "LONGEST_START_S", 1)
    with pytest.raises(EngineError, match="did not start within 1 s"):
        await start(manifest() | server("import time; time.sleep(20)"))


def test_the_copy_leaves_out_what_is_no_part_of_the_environment(tmp_path):
    kept = {".env": "", "data/rows.csv": "", "server/app.py": ""}
    others = (".git/HEAD", "venv/pyvenv.cfg", "runs/a.json", "store/lock", "server/__pycache__/app.pyc")
    folder = write_folder(tmp_path / "game", kept | dict.fromkeys(others, ""))
    write_folder(tmp_path / "outside", {"words.txt": ""})
    for link, target in {"linked": "../outside", "up": "..", "data/again": "../data", "broken": "absent"}.items():
        (folder / link).symlink_to(target)
    assert sorted(map(str, copying.files_of(folder, folder / "store"))) == sorted([*kept, "linked/words.txt"])


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_BYTES", 10)])
def test_the_size_of_a_folder(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(copying, limit, value)
    assert len(copying.files_of(write_folder(tmp_path, {"a": "12345", "b": "12345"}), tmp_path / "data")) == 2
    with pytest.raises(EngineError, match="too much to copy"):
        copying.files_of(write_folder(tmp_path, {"c": "1"}), tmp_path / "data")


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        *((each, True) for each in ("server/app.py", "server/prompt.txt", "new.py", "words.txt", "levels/2.json")),
        *((each, False) for each in ("README.md", "up.log", "export.jsonl", "envhost.toml", "outputs/a.json")),
    ],
)
def test_the_digest_follows_the_code_and_the_data_that_it_names(tmp_path, file, counts):
    def digest():
        return copying.digest(tmp_path, copying.code_of(tmp_path, copying.files_of(tmp_path, tmp_path / ".envhost")))

    write_folder(tmp_path, manifest() | {"server/app.py": "open('words.txt'); glob('levels/*')", "words.txt": "a"})
    before = digest()
    write_folder(tmp_path, {file: "changed"})
    assert (digest() != before) is counts


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ENVHOST_CONFIG", raising=False)
    for name in ("chess", "maze"):
        write_folder(tmp_path / f"{name}-folder", manifest(name=name))
    return tmp_path


def test_only_a_named_folder_is_served_and_one_that_is_found_gets_a_hint(here):
    folders, rest = named_folders(["chess-folder", "./chess-folder/", "aegis"], False, ConfigFile())
    assert (folders, rest) == ({"chess": here / "chess-folder"}, ["aegis"])
    assert hint(folders.values()).endswith("leaves out: maze-folder")
    assert [each for each in environments([], False, ConfigFile()) if "folder" in Path(each.target).name] == []


def test_a_folder_that_has_the_name_of_a_source_is_not_installed_in_its_place(here):
    write_folder(here / "reasoning-gym", manifest())
    assert named_folders(["reasoning-gym"], True, ConfigFile()) == ({}, ["reasoning-gym"])


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("ches-folder", "'ches-folder' is not a folder"),
        *((each, "such as .*chess-folder$") for each in (".", "chess-folder/server", "chess-folder/openenv.yaml")),
    ],
)
def test_a_wrong_path_is_refused_with_the_folder_that_was_probably_meant(here, target, cause):
    (here / "chess-folder/server").mkdir()
    with pytest.raises(CommandError, match=cause):
        named_folders([target], True, ConfigFile())


def test_a_source_is_served_under_the_name_of_its_table(here):
    (here / "envhost.toml").write_text('[envs.easy]\nsource = "maze-folder"\n[envs.hard]\nsource = "maze-folder"')
    both = dict.fromkeys(("easy", "hard"), here / "maze-folder")
    assert named_folders([], False, file := ConfigFile()) == named_folders(["maze-folder"], True, file) == (both, [])
    assert named_folders(["easy"], True, file) == ({"easy": here / "maze-folder"}, [])


def test_names_that_clash_or_cannot_be_in_a_url_are_refused(here):
    write_folder(
        here, {"twin/openenv.yaml": "name: maze\nruntime: fastapi", "my game/openenv.yaml": "runtime: fastapi"}
    )
    with pytest.raises(CommandError, match=r"both called 'maze'; give it a name in envhost\.toml"):
        named_folders(["maze-folder", "twin"], True, ConfigFile())
    with pytest.raises(CommandError, match="'my game' is not 1 to 64 letters"):
        named_folders(["my game"], True, ConfigFile())
    [finding] = check_names({"maze": here / "twin"}, {"maze", None})
    assert "both called 'maze'" in finding.message


def test_keys_that_cannot_apply_are_reported(here):
    (here / "envhost.toml").write_text("[envs.aegis]\nmax_steps = 3\nscore = [0, 1]\n[envs.far]\nprocesses = 2")
    [own], [added] = (file := ConfigFile()).check_own({"aegis"}), file.check_foreign([], ["far"])
    assert "sets max_steps, score for aegis" in own.message
    assert "sets processes for far, which has no effect" in added.message
    assert [*file.check_own({"far"}), *file.check_foreign(["far"], ["aegis"])] == []


def test_commands_that_cannot_take_such_a_folder_say_what_can(here):
    with pytest.raises(LoadError, match="only `envhost up --env FOLDER` can run"):
        load_environment("maze-folder")
    with pytest.raises(CommandError, match="`openenv push` makes a Space of it"):
        gather("maze-folder")
