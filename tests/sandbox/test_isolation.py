"""What a command cannot see or reach. The files, listeners and networks here are all the tests' own."""

import contextlib
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envhost.shell.messages import Read, Run, Write
from envhost_sandbox import linux
from harness.sandbox import SandboxService
from harness.tools import missing, system_program
from tests.sandbox.support import SECRET, USER, marked_sleep, until

pytestmark = pytest.mark.slow


def test_the_data_folder_is_hidden_even_inside_a_folder_that_is_shown(sandbox, programs):
    done = sandbox.run(f"greet; ls -A {programs}/data; touch {programs}/new 2>&1 | grep -o Read-only")
    assert done.output == "greetings\nRead-only\n"
    assert sandbox.apply(None, Read(f"{programs}/data/secret")).error == "ENOENT"
    assert sandbox.apply(None, Write({f"{programs}/new": b""})).error == "EROFS"


def test_source_in_usr_src_and_the_project_that_the_service_starts_in_are_hidden(tmp_path):
    """Only the service has the test's folder at /usr/src."""
    for name in ("src/app/tests.py", "shown/project/openenv.yaml", "shown/share/data"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    shown = tmp_path / "shown"
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--bind", tmp_path / "src", "/usr/src", "--chdir", shown / "project"]
    with SandboxService(tmp_path / "data", wrapper=wrapper, sandbox_programs=shown) as service:
        assert service.run(f"find /usr/src {shown} -type f").output == f"{shown}/share/data\n"


def test_reading_gives_no_more_than_a_command_could_read(sandbox, programs):
    (programs / "private").mkdir(0o700)
    (programs / "private/file").write_text("text")
    can = sandbox.run(f"cat {programs}/private/file").exit_code == 0
    assert can == bool(os.geteuid())
    assert sandbox.apply(None, Read(f"{programs}/private/file")).error == ("" if can else "EACCES")


def test_neither_the_service_nor_another_episode_can_be_seen(either):
    sleep, find = marked_sleep()
    stored = either.run(f"echo {SECRET} > stored").snapshot
    with contextlib.closing(either.send(stored, Run(f"echo {SECRET} | tee live /tmp/live /dev/shm/live; {sleep}", 60))):
        (process,) = until(find)
        assert process.stat().st_uid == (os.geteuid() or (USER if either.wrapper else 65534))
        done = either.run(
            "echo /proc/[0-9]* /proc/1/fd/*; ls -A /workspace /tmp/live /dev/shm | grep -c live; cat /proc/1/environ; "
            f"env; ls {either.folder}/* {either.socket} /etc/shadow"
        )
    assert done.output.startswith("/proc/1 /proc/1/fd/0 /proc/1/fd/1 /proc/1/fd/2 /proc/1/fd/3\n")
    assert done.output.count("No such file") == 4
    assert SECRET not in done.output and "ENVHOST" not in done.output and "\n0\n" in done.output


def test_a_command_cannot_make_a_user_namespace_or_mount(either):
    done = either.run("unshare -U true; unshare -m true; mount -o remount,rw /usr 2>&- || echo refused")
    assert done.output.count("Operation not permitted") == 2
    assert done.output.endswith("refused\n")


def test_a_listener_on_the_machine_cannot_be_reached(either):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0{SECRET}")
        abstract.listen()
        python = f'import socket; socket.socket(socket.AF_UNIX).connect("\\0{SECRET}")'
        done = either.run(f"(: </dev/tcp/127.0.0.1/{listener.getsockname()[1]}) 2>&1 | tail -1; python3 -c '{python}'")
    assert done.output.count("Connection refused") == 2
    own = "import socket; socket.create_connection((s := socket.create_server(('127.0.0.1', 80))).getsockname())"
    assert either.run(f'python3 -c "{own}"').exit_code == 0


def listen_in_namespace(enter, *commands):
    def work():
        enter()
        subprocess.run([system_program("ip"), "-batch", "-"], input="\n".join(commands), text=True, check=True)
        return socket.create_server(("", 7000))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def test_a_granted_network_reaches_neither_the_machine_nor_private_addresses(tmp_path):
    """The service's whole world is a network namespace, with one link to a second one that stands for the internet."""
    system_program("slirp4netns")
    if os.geteuid():
        missing("the right to make network namespaces")
    with (
        SandboxService(tmp_path, wrapper=["unshare", "--net"], sandbox_reachable="10.9.0.3/32") as service,
        Path(f"/proc/{service.process.pid}/ns/net").open() as machine,
        listen_in_namespace(
            lambda: linux.unshare(linux.CLONE_NEWNET),
            f"link add far type veth peer name near netns {service.process.pid}",
            *(f"address add {each}/24 dev far" for each in ("203.0.113.2", "10.9.0.2", "10.9.0.3")),
            "link set far up",
        ),
        listen_in_namespace(
            lambda: linux.setns(machine.fileno(), linux.CLONE_NEWNET),
            *(f"address add {each}/24 dev near" for each in ("203.0.113.1", "10.9.0.1")),
            *("link set near up", "link set lo up"),
        ),
    ):
        hosts = "203.0.113.2 10.9.0.3 10.9.0.2 203.0.113.1 10.9.0.1 127.0.0.1 10.0.2.2"
        command = f"for host in {hosts}; do (: </dev/tcp/$host/7000) 2>&- && echo $host; done"
        assert service.run(command, network=True).output == "203.0.113.2\n10.9.0.3\n"
        assert service.run(command).output == ""
