"""`envhost up` with OpenEnv folders: their servers, their failures, and restarts. The tests run in order."""

import json
import random
import re
import shutil

import psutil
import pytest

from harness.calls import Native, ok, refused
from harness.service import COUNTER, eventually, is_gone, kill
from tests.folders.serving import FolderService, write_folder

pytestmark = pytest.mark.slow

SECRET = "open-sesame-123"
APP = """
import os, pathlib, random, subprocess, time
from openenv.core.env_server import Action, Environment, Observation, State, create_app

pathlib.Path("started.txt").write_text("A server writes beside its code.")
print("the key is", os.environ["GAME_KEY"])

class Do(Action):
    do: str = ""

class Seen(Observation):
    roll: int = 0
    order: list[str] = []

class Game(Environment):
    state = State()

    def reset(self, seed=None, **options):
        self.dice = random.Random(seed)
        return Seen(order=list(set("abcdefghijklmnop")))

    def step(self, action):
        if action.do == "detach":
            subprocess.run("setsid sleep 100 &", shell=True)
        return Seen(roll=self.dice.randrange(10**9))

app = create_app(Game, Do, Seen)
"""
MANIFEST = {"openenv.yaml": "runtime: fastapi\napp: server.app:app"}
README = "---\r\nsdk: docker\r\n---\r\nWürfle.".encode("utf-16")  # As Windows PowerShell saves it.
GAME = MANIFEST | {"server/app.py": APP, "requirements.txt": "openenv", "README.md": README}
BUILD = {
    "requirements.txt": "./lib",
    "lib/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    "lib/backend.py": "import os\nraise OSError([v for v in os.environ if v.endswith(('_KEY', 'JOURNAL_URL'))])",
}
CONFIG = """
[envs.game]
source = "game"
processes = 3
step_deadline_s = 5
secrets = ["GAME_KEY"]
[envs.unbuilt]
source = "unbuilt"
secrets = ["BUILD_KEY"]
[envs.unimported]
source = "unimported"
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    here = tmp_path_factory.mktemp("hosting")
    write_folder(here / "game", GAME)
    write_folder(here / "unbuilt", MANIFEST | BUILD)
    write_folder(here / "unimported", MANIFEST | {"server/app.py": "import absent"})
    write_folder(here, {"envhost.toml": CONFIG})
    secrets = dict.fromkeys(("GAME_KEY", "BUILD_KEY", "OTHER_KEY"), SECRET)
    settings = {"config": here / "envhost.toml", "launcher_linger_s": 0.5, "foreign_lease_s": 2}
    settings |= {"outage_patience_s": 60, "foreign_wait_s": 80}  # A busy machine is slow to start a launcher.
    with FolderService(here, [COUNTER, "game", "unbuilt", "unimported"], secrets, **settings) as running:
        yield running


def rolls_of(seed, count):
    dice = random.Random(seed)
    return [dice.randrange(10**9) for _ in range(count)]


def roll(session, **action):
    return ok(session.step(action))["observation"]["roll"]


def listed(service):
    return {each["name"]: each for each in ok(service.http.get("/v1/envs"))["envs"]}


def restart(service, *envs):
    service.stop()
    service.envs = list(envs)
    service.start()


def test_a_healthy_service_serves_its_folder_at_once_and_names_the_cause_for_the_others(service):
    assert sorted(listed(service)) == ["counter", "game"]
    assert listed(service)["game"]["instructions"] == "Würfle."
    causes = {"unbuilt": "OSError: ['BUILD_KEY']", "unimported": "No module named 'absent' (server/app.py, line 1)"}
    doctor = service.command("doctor").stdout
    for name, cause in causes.items():
        assert cause in refused(service.http.post("/v1/sessions", json={"env": name}), 500, "environment_failed")
        assert cause in service.log
        assert cause in doctor
    eventually(lambda: len(service.launcher("unimported")) == 1)  # Its fork server is not kept.
    eventually(lambda: "envhost is ready" in service.log)
    assert service.log.index("installing the requirements of game") < service.log.index("envhost is ready")


def test_the_api_neither_adds_a_folder_nor_removes_or_replaces_one(service):
    folder = {"folder": str(service.folder / "game")}
    assert "only `envhost up" in refused(service.http.put("/v1/foreign/other", json=folder), 422, "invalid")
    assert "restart it without that folder" in refused(service.http.delete("/v1/foreign/game"), 409, "conflict")
    refused(service.http.put("/v1/foreign/unbuilt", json={"url": service.url}), 409, "conflict")


def test_servers_come_with_sessions_up_to_processes_and_go_after_them(service):
    sessions = [Native(service.http, "game", seed=seed) for seed in range(4)]
    servers = service.servers("game")
    assert len(servers) == 3
    assert len({tuple(each.first["observation"]["order"]) for each in sessions}) == 1
    assert [roll(each) for each in sessions] == [rolls_of(seed, 1)[0] for seed in range(4)]
    assert [name for name in servers[0].environ() if re.fullmatch(".*_KEY|ENVHOST_.*URL", name)] == ["GAME_KEY"]
    assert "the key is [secret]" in service.log
    assert SECRET not in service.log
    [entry] = json.loads(service.command("envs", "list", "--json").stdout)["envs"][1:]
    assert (entry["folder"], entry["running"], entry["containers"]) == (str(service.folder / "game"), 3, 3)
    for session in sessions:
        session.close()
    eventually(lambda: not service.servers("game"))
    own = service.folder / "game"
    assert {str(each.relative_to(own)) for each in own.rglob("*")} == {*GAME, "server"}


@pytest.mark.parametrize("victim", ["launcher", "fork server", "server"])
def test_an_episode_survives_a_kill_which_leaves_no_process_behind(service, victim):
    session = Native(service.http, "game", seed=1)
    rolls = [roll(session, do="detach")]
    chain = service.launcher("game")
    assert len(chain) == 4  # The fourth is what the step has started.
    doomed = chain[["launcher", "fork server", "server"].index(victim) :]
    kill(doomed[:1])
    eventually(lambda: all(map(is_gone, doomed)))
    assert [*rolls, roll(session)] == rolls_of(1, 2)
    session.close()
    eventually(lambda: len(service.launcher("game")) == 2)


def test_a_server_that_hangs_is_replaced(service):
    session = Native(service.http, "game", seed=2)
    [server] = service.servers("game")
    server.suspend()
    assert "no answer in 5 s" in refused(session.step(), 504, "environment_timeout")
    assert roll(session) == rolls_of(2, 1)[0]
    assert is_gone(server)
    session.close()


def test_after_a_kill_of_envhost_up_nothing_is_left_and_a_restart_keeps_sessions_and_what_was_learnt(service):
    def known():
        return json.loads(service.redis().hget(next(service.redis().scan_iter("*registry")), "game"))

    session = Native(service.http, "game", seed=3)
    rolls, before = [roll(session, do="detach")], known()
    everything = service.processes()
    kill([psutil.Process(service.process.pid)])
    eventually(lambda: all(map(is_gone, everything)))
    write_folder(service.folder / "game", {"export.jsonl": "{}"})
    restart(service, "game")
    assert (known(), before["found"]) == (before, "same")
    assert [*rolls, roll(session)] == rolls_of(3, 2)
    assert service.log.count("installing the requirements of game") == 1
    session.close()
    eventually(lambda: not service.servers("game"))


def test_with_reload_a_save_makes_a_new_version_and_a_folder_that_is_not_named_is_not_listed(service):
    Native(service.http, "game")  # It keeps a server running, which is then added by its URL too.
    [status] = service.redis().hvals(next(service.redis().scan_iter("*containers")))
    ok(service.http.put("/v1/foreign/far", json={"url": json.loads(status)["url"]}))
    shutil.copytree(service.folder / "game", service.folder / "copy")
    config = '[envs.copy]\nsource = "copy"\nsecrets = ["GAME_KEY"]\n[envs.far]\nmax_steps = 2\nprocesses = 2'
    (service.folder / "envhost.toml").write_text(config)
    service.flags = ["--reload"]
    restart(service, "copy")
    before = listed(service)
    assert list(before) == ["copy", "far"]
    eventually(lambda: "sets processes for far, which has no effect" in service.log)
    refused(service.http.post("/v1/sessions", json={"env": "game"}), 404, "not_found")
    session = Native(service.http, "copy", seed=4)
    write_folder(service.folder / "copy", {"server/app.py": APP.replace("10**9", "1")})
    eventually(lambda: listed(service).get("copy", before["copy"])["version"] != before["copy"]["version"])
    refused(session.step(), 409, "version_gone")
    assert roll(Native(service.http, "copy", seed=4)) == 0
