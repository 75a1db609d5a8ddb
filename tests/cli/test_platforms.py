"""Other platforms, as far as this one can show them, and the pins of what the tests fetch."""

import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import tarfile

import pytest

from envhost_cli.errors import CommandError
from envhost_cli.local import service
from harness.tools import PINS, ROOT, conda_pin, pins
from infra.images.fetch_tools import PACKAGES


def write_channel(folder, subdir, programs, **fields):
    """A conda channel with a package for each of these tools. Each program contains its own name."""
    records = {}
    for each in ("noarch", subdir):
        (folder / each).mkdir(parents=True)
    for program in programs:
        name, version = PACKAGES[program].split("=")
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": subdir}
        index |= fields
        files = {"info/index.json": json.dumps(index), "info/files": f"bin/{program}", f"bin/{program}": program}
        with tarfile.open(path := folder / subdir / f"{name}-{version}-0.tar.bz2", "w:bz2") as package:
            for file, text in files.items():
                (member := tarfile.TarInfo(file)).size = len(text)
                package.addfile(member, io.BytesIO(text.encode()))
        records[path.name] = index | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    for each, packages in (("noarch", {}), (subdir, records)):
        (folder / each / "repodata.json").write_text(json.dumps({"info": {"subdir": each}, "packages": packages}))


def fetch_for_arm(folder):
    flags = ["--platform", "linux-aarch64", "--channel", (folder / "channel").as_uri()]
    command = [sys.executable, ROOT / "infra/images/fetch_tools.py", folder / "tools", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_image_leaves_out_only_the_tools_that_the_platform_lacks(tmp_path):
    write_channel(tmp_path / "channel", "linux-aarch64", ["actionlint", "docker-compose"])
    done = fetch_for_arm(tmp_path)
    assert done.returncode == 0, done.stderr
    assert sorted(each.read_text() for each in (tmp_path / "tools").iterdir()) == ["actionlint", "docker-compose"]
    assert re.findall(r"Leaving out (\S+),", done.stdout) == ["etcd", "kube-apiserver"]


def test_a_tool_that_the_platform_has_but_that_cannot_be_installed_stops_the_build(tmp_path):
    write_channel(tmp_path / "channel", "linux-aarch64", ["actionlint"], depends=["missing-library"])
    done = fetch_for_arm(tmp_path)
    assert (done.returncode, done.stdout, "missing-library" in done.stderr) == (1, "", True), done.stderr


def test_a_channel_that_cannot_be_read_stops_the_build(tmp_path):
    done = fetch_for_arm(tmp_path)
    assert (done.returncode, done.stdout, "GatewayError" in done.stderr) == (1, "", True), done.stderr


def test_up_on_macos_points_to_compose_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(CommandError, match=r"only on Linux, and this is macOS\. Run `docker compose up"):
        service.run([], False, None, False, data_dir=tmp_path / "data")
    assert list(tmp_path.iterdir()) == []


def test_every_pin_is_exact_and_the_image_has_the_tools_that_are_tested():
    exact = {"conda": r"[\w.-]+=\d[\d.]*(\[build=\S+\])?", "models": r"\S+==[0-9a-f]{40}"}
    for name in (each.stem for each in PINS.iterdir()):
        assert [pin for pin in pins(name) if not re.fullmatch(exact.get(name, r"[\w.-]+==\d[\w.]*"), pin)] == []
    assert set(PACKAGES.values()) <= set(pins("conda"))


@pytest.mark.parametrize("spec", ["nginx", "redis", "redis-server", "redis-server>=7", "etcd=3.5", "etcd=3.4.1"])
def test_a_program_with_no_single_pin_is_not_fetched(spec):
    with pytest.raises(LookupError, match="exactly one line"):
        conda_pin(spec)
