"""The manual's examples for operators that need no Docker engine and no cluster."""

import os
import shlex
import shutil
import subprocess

import pytest

from harness.service import answer_of, eventually, free_port
from harness.tools import ROOT, system_program
from tests.deploy.compose import composed, copy_checkout
from tests.deploy.hub import SPACE, TOKEN, Hub
from tests.manual.blocks import changed, runs, shell

pytestmark = pytest.mark.slow


@runs("docs/guides/operating/compose-environments.md", "sh", "envhost new tally")
def test_an_environment_of_your_own_is_confined_like_ours(example, tmp_path):
    """`deploy/test_compose_added.py` starts such a project."""
    shell(changed(example, ("docker compose up", "#")), copy_checkout(tmp_path))
    services, networks = composed(tmp_path)
    tally, aegis = services["tally"], services["aegis"]
    assert {name for name in aegis | tally if tally.get(name) != aegis.get(name)} <= {
        "image",
        "build",
        "networks",
        "x-envhost",
    }
    assert (tally["build"], list(tally["networks"])) == (aegis["build"] | {"args": {"FOLDER": "tally"}}, ["tally"])
    assert networks["tally"] | {"name": ""} == networks["aegis"] | {"name": ""}
    for caller in (services["gateway"], services["worker"]):
        hosts = {
            each.partition("=")[2].partition(":")[0] for each in caller["environment"]["ENVHOST_REPLICAS"].split(",")
        }
        assert hosts == {"configdebug", "aegis", "cloudarena", "tally"}
        assert {*hosts, "front", "stores"} == set(caller["networks"]) - {"sandbox"}


@runs("docs/guides/operating/upgrading.md", "yaml", "services:\n  aegis-old:")
def test_an_old_replica_keeps_its_image_and_the_name(example, tmp_path):
    (copy_checkout(tmp_path) / "docker-compose.override.yml").write_text(example)
    old = composed(tmp_path)[0]["aegis-old"]
    assert (old["image"], old.get("build"), old["read_only"]) == ("envhost/aegis:old", None, True)
    assert old["networks"] == {"aegis": {"aliases": ["aegis"]}}


@runs("docs/guides/operating/space.md", "sh", "hf auth login")
def test_publishing_a_space(example, tmp_path):
    """To a stand-in for the Hub. Signing in is the Hub's own command, and a token stands for it."""
    with Hub() as hub:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        variables |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        try:
            script = changed(example, ("hf auth login", f"export HF_TOKEN={TOKEN}"), ("OWNER/NAME", SPACE))
            shell(script, tmp_path, variables)
        finally:
            hub.shutdown()
    assert hub.private is False
    assert b"ENVHOST_ROOT_ENV=aegis" in hub.files["Dockerfile"]


@runs("docs/guides/operating/monitoring.md", "sh")
def test_prometheus_scrapes_the_service(hosted, example, tmp_path):
    def has_scraped():
        assert prometheus.poll() is None
        asked = answer_of(f"http://{address}/api/v1/query?query=envhost_env_up")
        return asked and "aegis" in asked.text

    settings = shutil.copytree(ROOT / "infra/monitoring", tmp_path / "infra/monitoring") / "prometheus.yml"
    settings.write_text(changed(settings.read_text(), (":8000", f":{hosted.port}"), ("15s", "1s")))
    program, *arguments = shlex.split(example)
    address = f"127.0.0.1:{free_port()}"
    arguments += [f"--web.listen-address={address}", f"--storage.tsdb.path={tmp_path / 'data'}"]
    with subprocess.Popen([system_program(program), *arguments], cwd=tmp_path) as prometheus:
        try:
            eventually(has_scraped, 120, "a scrape")
        finally:
            prometheus.kill()
