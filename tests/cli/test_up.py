import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from envhost_cli.errors import CommandError
from envhost_cli.local import supervisor as supervising
from envhost_cli.local.service import _has_started
from harness.calls import Native, ok
from harness.service import COUNTER, MOODY, Service, answer_of, eventually, is_gone, kill
from harness.tools import ROOT

pytestmark = pytest.mark.slow
WITHOUT_PATIENCE = """
from unittest import mock
from envhost_cli.main import main
with mock.patch("envhost_cli.local.resources._LOCK_PATIENCE_S", 0.1):
    main()
"""
"""The command, which would otherwise wait three seconds for the data folder to become free."""
WITHOUT_INSTALLED = """
from unittest import mock
from envhost_cli.main import main
with mock.patch("envhost_cli.local.environments.installed", dict):
    main()
"""
"""The command, which would otherwise also start the three built-in environments."""


def up(service, folder, *arguments):
    return service.command("up", "--only", "--data-dir", folder, *arguments, timeout=120)


def test_ctrl_c_leaves_nothing_running(tmp_path):
    deep = tmp_path / ("a folder with spaces and a path too long for a socket " * 2)
    with Service(deep, [MOODY]) as service:
        ok(Native(service.http).step())
        eventually(lambda: f"envhost is ready at {service.url}" in service.log)
        processes = service.processes()
        service.process.send_signal(signal.SIGINT)
        assert service.process.wait(60) == 0
        eventually(lambda: all(map(is_gone, processes)))
        assert "Traceback" not in service.log


def test_the_welcome_begins_with_the_url_and_its_commands_work_when_pasted(tmp_path):
    """With keys, a prefix, a port of 0, a folder name that needs quoting, and no `envhost` on PATH."""
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/openenv.yaml").write_text("name: theirs\nruntime: fastapi\napp: server.app:app\n")
    flags = ["--port=0", "--access=keys", "--data-dir=my data", f"--env={COUNTER}"]
    variables = os.environ | {"ENVHOST_ROOT_PATH": "/tools/my host", "PYTHONPATH": str(ROOT)}
    options = {"cwd": tmp_path, "env": variables, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WITHOUT_INSTALLED, "up", *flags], **options) as process:
        try:
            first, *rest = itertools.takewhile(lambda line: "Ctrl-C" not in line, process.stdout)
            url = re.fullmatch(r"envhost is ready at (http://127.0.0.1:[1-9]\d*)\n", first)[1]
            assert "  Environments:   counter\n" in rest
            assert "leaves out: theirs" in "".join(rest)
            pages = [line.split()[-1] for line in rest if f"  {url}/" in line]
            assert len(pages) == 3 and all(map(answer_of, pages))
            script = "".join(line for line in rest if line.startswith("    ") and line.split()[0] not in pages)
            elsewhere = {"cwd": tmp_path / "theirs", "env": {"PATH": "/usr/bin:/bin"}}
            pasted = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **elsewhere)
            assert pasted.returncode == 0, pasted.stderr
            [report] = tmp_path.glob("theirs/runs/*/report.json")
            assert json.loads(report.read_text())["episodes"] == 5
        finally:
            process.terminate()


def test_the_parts_end_with_a_killed_supervisor_and_it_starts_again(tmp_path):
    with Service(tmp_path, [COUNTER], api_key="secret") as service:
        session = Native(service.http, "counter")
        assert "ENVHOST_API_KEY" not in service.processes("env")[0].environ()
        supervisor, *parts = service.processes()
        kill([supervisor])
        eventually(lambda: all(map(is_gone, parts)))
        service.start()
        assert ok(session.step())["step"] == 1


def test_health_names_what_does_not_answer(tmp_path):
    with Service(tmp_path, [COUNTER]) as service:
        for part, name in (("env", "counter"), ("redis", "redis")):
            service.freeze(frozen := service.processes(part))
            eventually(lambda name=name: service.http.get("/health").json().get("down") == [name])
            assert service.http.get("/livez").status_code == 200
            assert service.http.get("/readyz").status_code == (503 if part == "redis" else 200)
            for process in frozen:
                process.resume()
            service.wait_until_healthy()


def test_a_part_that_is_slow_to_fail_also_ends_the_start(monkeypatch):
    monkeypatch.setattr(supervising, "_STEADY_S", 0)
    parts = supervising.Supervisor([supervising.Part("the part", [sys.executable, "-c", "exit(1)"], os.environ)], print)
    with socket.socket() as deaf, pytest.raises(CommandError, match="the part cannot start"):
        deaf.bind(("127.0.0.1", 0))
        eventually(lambda: _has_started(parts, *deaf.getsockname()))


def test_a_taken_port(service, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ended = up(service, tmp_path, "--port", port)
    assert (ended.returncode, f"port {port} is already in use" in ended.stderr) == (1, True)


def test_a_data_folder_in_use(service):
    command = [sys.executable, "-c", WITHOUT_PATIENCE, "up", "--only", "--data-dir", service.data_dir, "--port", "0"]
    ended = subprocess.run(command, env=service.variables, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, f"(process {service.process.pid})" in ended.stderr) == (1, True)
    ok(service.http.get("/health"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "must be a loopback address"),
        (["--access", "open"], "ENVHOST_ACCESS"),
        (["--env", "nowhere:Nothing"], "cannot import nowhere:Nothing"),
    ],
)
def test_a_start_that_cannot_work_says_why(service, tmp_path, arguments, cause):
    ended = up(service, tmp_path, "--port", 0, *arguments)
    assert ended.returncode == 1
    assert cause in ended.stderr
    assert "Traceback" not in ended.stderr
