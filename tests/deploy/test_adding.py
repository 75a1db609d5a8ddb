"""`envhost deploy compose`, judged by what Compose makes of its file. `test_compose_added.py` runs that."""

import shutil
from pathlib import Path

import pytest

from envhost.discovery import folder_app
from envhost_cli.commands.new import KINDS, new
from envhost_cli.compose.project import update
from envhost_cli.errors import CommandError
from harness.tools import ROOT
from tests.deploy.compose import NOTES, composed
from tests.editing.author import write_env

BY_HAND = """\
# Mine.
services:
  gateway:
    networks: [mine]
    environment: [ENVHOST_LOG_LEVEL=info]
  aegis-old:
    extends: {file: docker-compose.yml, service: aegis}
    build: !reset null
networks:
  mine:
"""
CONFIG = """
[models.customer]
url = "http://127.0.0.1:8080/v1"
model = "any"
api_key_env = "SIM"
[envs.my_pay]
secrets = ["SEARCH"]
[envs.aegis]
processes = 2
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (folder := tmp_path / "checkout").mkdir()
    for name in ("docker-compose.yml", ".dockerignore"):
        shutil.copy(ROOT / name, folder)
    monkeypatch.chdir(folder)
    return folder


def replicas(services):
    [listed] = {services[each]["environment"]["ENVHOST_REPLICAS"] for each in ("gateway", "worker")}
    return listed.split(",")[3:]


def test_an_openenv_folder_is_left_out_or_refused_with_the_way_to_host_it(checkout):
    (folder := checkout / "chess").mkdir()
    (folder / "openenv.yaml").write_text("name: chess\nruntime: fastapi\napp: server.app:app")
    with pytest.raises(CommandError, match="envs add NAME --image"):
        update(checkout, [folder], None, [])
    (checkout / "envhost.toml").write_text('[envs.chess]\nsource = "chess"\nmax_steps = 9')
    [note] = [each for each in update(checkout, [], None, []) if each.startswith("chess is left out")]
    assert "envs add NAME --image" in note
    (checkout / "envhost.toml").write_text("[envs.aegis]\nmax_steps = 9")
    with pytest.raises(CommandError, match="sets max_steps for aegis"):
        update(checkout, [], None, [])


@pytest.mark.slow
def test_it_can_be_repeated_and_undone_and_keeps_what_was_written_by_hand(checkout, tmp_path, monkeypatch):
    (override := checkout / "docker-compose.override.yml").write_text(BY_HAND)
    before = composed(checkout)
    (checkout / "envhost.toml").write_text(CONFIG)
    inside, outside = write_env(checkout, "my_pay").parent, write_env(tmp_path / "costs $5", "far").parent
    (outside / ".env").write_text("hidden")
    assert "leads to the container itself" in " ".join(update(checkout, [inside], None, []))
    monkeypatch.chdir(outside)
    update(checkout, [Path()], True, [])
    text = override.read_text()
    update(checkout, [outside], None, [])
    assert override.read_text() == text
    assert text.startswith("# Mine.")

    with pytest.raises(AssertionError, match=r"envhost\.toml grants it to my-pay"):
        composed(checkout)
    services, networks = composed(checkout, SEARCH="found", SIM="key")
    assert replicas(services) == ["my_pay=my-pay:7000", "far=far:7000"]
    assert services["my-pay"]["environment"] == {"SEARCH": "found", "ENVHOST_SECRETS": "SEARCH"}
    assert services["aegis"]["environment"] == {"ENVHOST_PROCESSES": "2"}
    assert [name for name, each in services.items() if "SIM" in each.get("environment", {})] == ["gateway"]
    assert [networks[each].get("internal") for each in services["my-pay"]["networks"]] == [True]
    assert [networks[each].get("internal") for each in services["far"]["networks"]] == [True, None]
    assert "dns" not in services["far"]
    copied = checkout / services["far"]["build"]["args"]["FOLDER"]
    assert sorted(each.name for each in copied.iterdir()) == ["far_env.py", "openenv.yaml", "word.txt"]

    update(checkout, [outside], False, [])
    far = composed(checkout, SEARCH="found")[0]["far"]
    assert (list(far["networks"]), far["dns"]) == (["far"], ["127.0.0.1"])
    update(checkout, [], None, ["far", "my_pay"])
    services, networks = composed(checkout)
    assert (services.keys(), networks, replicas(services)) == (before[0].keys(), before[1], [])
    assert services["gateway"]["environment"]["ENVHOST_LOG_LEVEL"] == "info"
    assert services["aegis-old"] == before[0]["aegis-old"]
    assert not copied.exists()


@pytest.mark.slow
def test_every_scaffold_can_be_added_and_many_rows_get_room(checkout):
    for kind in KINDS:
        new(f"my-{kind}", kind)
    with (checkout / "my-game/rows.jsonl").open("wb") as rows:
        rows.truncate(100 << 20)
    update(checkout, [Path(f"my-{kind}") for kind in KINDS], None, [])
    services, _ = composed(checkout)
    assert replicas(services) == [f"my-{kind}=my-{kind}:7000" for kind in KINDS]
    assert services["my-game"]["tmpfs"] == ["/tmp:size=812m,mode=1777"]
    assert int(services["my-game"]["mem_limit"]) >> 20 == 1324
    assert services["my-tools"]["tmpfs"] == services["aegis"]["tmpfs"]


@pytest.mark.slow
def test_the_sandbox_service_starts_while_an_environment_needs_it_and_has_only_the_network_that_is_granted(checkout):
    def leads_outside(**variables):
        services, networks = composed(checkout, **variables)
        return not all(networks[each].get("internal") for each in services["sandbox"]["networks"])

    update(checkout, [write_env(checkout, "pay").parent], None, [])
    assert "sandbox" not in composed(checkout)[0]
    assert "The sandbox service starts too, for notes." in " ".join(update(checkout, [NOTES], None, []))
    update(checkout, [], None, [])
    assert (leads_outside(), leads_outside(ENVHOST_SANDBOX_NETWORK="open")) == (False, True)
    (checkout / "envhost.toml").write_text("[envs.notes.sandbox]\nnetwork = true")
    update(checkout, [], None, [])
    assert leads_outside()
    assert "/dev/net/tun" in str(composed(checkout)[0]["sandbox"]["devices"])
    (checkout / "envhost.toml").write_text("")
    update(checkout, [], None, [])
    assert not leads_outside()
    assert "devices" not in composed(checkout)[0]["sandbox"]
    update(checkout, [], None, ["notes"])
    assert "sandbox" not in composed(checkout)[0]


@pytest.mark.slow
def test_of_dot_env_the_sandbox_service_gets_only_what_the_blob_store_needs(checkout):
    bucket = {"ENVHOST_BLOBS_URL": "s3://bucket/blobs", "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
    written = bucket | {"ENVHOST_POSTGRES_PASSWORD": "password", "ENVHOST_JUDGE_API_KEY": "judge"}
    (checkout / ".env").write_text("".join(f"{name}={value}\n" for name, value in written.items()))
    services, _ = composed(checkout, COMPOSE_PROFILES="sandbox,cli")
    assert {name: value for name, value in services["sandbox"]["environment"].items() if value} == bucket
    assert all(bucket.items() <= services[each]["environment"].items() for each in ("worker", "cli"))


def test_a_folder_that_is_a_package_keeps_its_name_in_the_image(checkout):
    module = write_env(checkout, "pay")
    module.rename(module.with_name("__init__.py"))
    module.with_name("openenv.yaml").write_text("name: pay\nruntime: envhost\napp: pay:Pay")
    update(checkout, [module.parent], None, [])
    assert folder_app(checkout / "deployed/pay") == "pay:Pay"
    assert (checkout / "deployed/pay/pay/__init__.py").is_file()


@pytest.mark.parametrize(
    ("name", "override", "cause"),
    [
        ("redis", "", "uses the name redis already"),
        ("a b", "", "is not an environment's folder"),
        ("pay", "services: [", "is not YAML"),
        ("pay", "services: none", "write `services` as a mapping"),
    ],
)
def test_what_cannot_be_added_leaves_the_file_as_it_was(checkout, name, override, cause):
    (file := checkout / "docker-compose.override.yml").write_text(override)
    with pytest.raises(CommandError, match=cause):
        update(checkout, [write_env(checkout, name).parent], None, [])
    assert file.read_text() == override


def test_an_environment_does_not_replace_another_with_a_like_name(checkout):
    update(checkout, [write_env(checkout, "my_pay").parent], None, [])
    with pytest.raises(CommandError, match="my_pay and My-Pay would both be the service my-pay"):
        update(checkout, [write_env(checkout, "My-Pay").parent], None, [])


def test_another_folder_is_not_taken_for_a_checkout(tmp_path):
    with pytest.raises(CommandError, match="run this in a checkout, or pass --checkout"):
        update(tmp_path, [], None, [])
