"""What `envhost up` and `envhost doctor` do with envhost.toml."""

import pytest

from envhost.config import ConfigError
from envhost_cli.configuration import ConfigFile
from envhost_cli.local.checkup import _check_config
from envhost_cli.local.environments import check_unserved, environments
from envhost_store.health.findings import Level
from harness.calls import Native, ok
from tests.editing.author import AuthorsService, write_env

CONFIG = """
[models.customer]
url = "http://127.0.0.1:9/v1"
model = "any"
api_key_env = "SIM"

[envs.far]
source = "../elsewhere/far"
processes = 3
secrets = ["SEARCH", "FAR_API_KEY"]

[envs.beside]
source = "beside_env:Pay"

[envs.asked]
secrets = ["MAPS"]
"""
VALUES = {name: f"the value of {name}" for name in ("SIM", "SEARCH", "FAR_API_KEY", "MAPS", "ORDINARY")}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return (tmp_path / "envhost.toml").write_text


@pytest.mark.slow
def test_each_environment_gets_its_own_settings_and_secrets(tmp_path):
    write_env(tmp_path / "elsewhere", "far")
    write_env(tmp_path / "settings", "beside", manifest=False)
    asked = write_env(tmp_path / "work", "asked", manifest=False)
    asked.write_text(asked.read_text() + "os.environ['MAPS']\nprint('importing')\n")
    (config := tmp_path / "settings/envhost.toml").write_text(CONFIG)
    flags = ["--only", "--env=far", "--env=beside", "--env=asked_env:Pay"]
    with AuthorsService(tmp_path / "work", *flags, extra=VALUES, config="../settings/envhost.toml") as service:
        for name in ("far", "beside", "asked"):
            assert ok(Native(service.http, name, seed=0).step())["reward"] == 1
        far, beside, asked = (service.processes(each)[0].environ() for each in ("/far", "beside_env", "asked_env"))
        assert [sorted(VALUES.keys() & each) for each in (far, beside, asked)] == [
            ["FAR_API_KEY", "ORDINARY", "SEARCH"],
            ["ORDINARY"],
            ["MAPS", "ORDINARY"],
        ]
        assert [each.get("ENVHOST_SECRETS") for each in (far, beside, asked)] == ["SEARCH,FAR_API_KEY", None, "MAPS"]
        assert (far["ENVHOST_PROCESSES"], beside.get("ENVHOST_PROCESSES")) == ("3", None)
        for part in ("gateway", "worker"):
            assert config.samefile(service.processes(part)[0].environ()["ENVHOST_CONFIG"])
    refusal = service.command("up", *flags, cwd=tmp_path / "work", env=service.variables | {"SEARCH": ""})
    assert refusal.returncode == 1
    assert "grants SEARCH to far, and that variable is not set" in refusal.stderr


def test_a_source_that_is_also_found_is_served_once_and_a_misspelt_name_is_reported(tmp_path, configure, monkeypatch):
    write_env(tmp_path, "pay")
    configure('[envs.pay]\nsource = "./pay"\nsecrets = ["SEARCH"]\n[envs.aegiss]\nprocesses = 1')
    monkeypatch.setenv("SEARCH", "found")
    served = environments([], False, file := ConfigFile())
    assert [(each.name, each.variables.get("SEARCH")) for each in served if "pay" in each.target] == [("pay", "found")]
    [finding] = check_unserved({each.name for each in served}, file)
    assert "settings for 'aegiss', and no environment of that name" in finding.message


@pytest.mark.slow
def test_a_source_with_another_name_is_refused(tmp_path, configure):
    write_env(tmp_path, "pay")
    configure('[envs.other]\nsource = "pay"')
    with pytest.raises(ConfigError, match=r"envs\.other calls itself 'pay'"):
        environments([], False, ConfigFile())


@pytest.mark.parametrize(
    ("text", "level", "cause"),
    [
        ("[envs.pay", Level.ERROR, "is not TOML"),
        ("[envs.pay]\nproceses = 2", Level.ERROR, "envs.pay.proceses: there is no such setting"),
        ('[envs.pay]\nsource = "./nowhere"', Level.ERROR, "'./nowhere' is not a folder"),
        ('[envs.pay]\nsource = "."', Level.ERROR, "has no openenv.yaml"),
        ('[envs.pay]\nsecrets = ["NEVER_SET"]', Level.ERROR, "grants NEVER_SET to pay"),
        ('[envs.pay]\nsecrets = ["ENVHOST_REDIS_URL"]', Level.ERROR, "it is for the stores"),
        (CONFIG.partition("[envs")[0] + '[envs.pay]\nsecrets = ["SIM"]', Level.ERROR, "it is a model's key"),
        (CONFIG.partition("[envs")[0], Level.WARNING, "'customer' is in SIM, and that variable is not set"),
        ("", Level.OK, "envhost.toml can be read"),
    ],
)
def test_the_doctor_names_what_is_wrong(configure, text, level, cause):
    configure(text)
    *_, finding = _check_config()
    assert finding.level is level
    assert cause in finding.message
