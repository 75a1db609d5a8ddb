"""Bases that are an image's layers."""

from tarfile import CHRTYPE, LNKTYPE, SYMTYPE

import pytest

from envhost.shell.messages import Run, Take, Write
from envhost_store.blobs.snapshots import load_snapshot
from tests.sandbox.support import changes, image, programs_layer, tar

pytestmark = pytest.mark.slow


def test_an_image_s_layers_are_applied_as_oci_says(sandbox):
    first = {"app/": None, "app/gone": b"", "app/d/old": b"", "app/e/old": b"", "./app/file": b"1", "app/f": b""}
    first |= {"app/hard": (LNKTYPE, "./app/file"), "app/soft": (SYMTYPE, "file"), "app/device": (CHRTYPE, "")}
    second = {"app/.wh.gone": b"", "app/d/new": b"", "app/d/.wh..wh..opq": b"", "app/.wh.e": b"", "app/e/new": b""}
    layers = programs_layer(), tar({}), tar(first), tar({}), tar({**second, "app/f/x": b""}, compress=True)
    start = image(sandbox, *layers, directory="/app", variables={"PATH": "/bin", "a.b": "1"}, keeps=("0" * 64,))
    done = sandbox.run("echo $PWD $PATH * */*; stat -c '%h %u %Y' hard; cat soft; ls /usr 2>&-; rm file", start)
    assert done.output == "/app /bin d e f file hard soft d/new e/new f/x\n2 0 1000000\n1"
    assert changes(done) == {"/app/file": "deleted"}
    stored = load_snapshot(sandbox.blobs, done.snapshot)
    assert (stored.variables, stored.keeps) == ({"PATH": "/bin", "a.b": "1"}, ("0" * 64,))
    assert sandbox.run("true", start).snapshot == start


def test_the_count_of_an_image_s_layers(sandbox):
    layers = [programs_layer(), *(tar({f"n/{number}": b""}) for number in range(127))]
    assert sandbox.run("set -- n/*; echo $#", image(sandbox, *layers[:127])).output == "126\n"
    assert "more than 127 layers" in sandbox.ask(image(sandbox, *layers), Run("true", 60)).failure.message


def test_layers_that_lead_outside_are_refused(sandbox, tmp_path):
    (tmp_path / "victim").write_text("whole")
    climb = f"{'../' * 20}{tmp_path}"
    for layer in (
        tar({f"{climb}/made": b""}),
        tar({"link": (SYMTYPE, str(tmp_path)), "link/made": b""}),
        tar({"link": (SYMTYPE, str(tmp_path)), "link/.wh.victim": b""}),
        tar({"link": (SYMTYPE, str(tmp_path)), "hard": (LNKTYPE, "link/victim")}),
        tar({"hard": (LNKTYPE, f"{climb}/victim")}),
        tar({"a/.wh...": b""}),
        tar({"file": bytes(100_000)}, compress=True)[:-60],
        b"not a tar file",
    ):
        failure = sandbox.ask(image(sandbox, layer), Run("true", 60)).failure
        assert (failure.code, "cannot be used" in failure.message) == ("environment_failed", True)
    assert {each.name: each.stat().st_nlink for each in tmp_path.iterdir()} == {"victim": 1}


def test_without_bash_the_command_runs_in_sh_and_without_that_it_says_so(sandbox):
    done = sandbox.run("rm /bin/bash", image(sandbox, programs_layer()))
    done = sandbox.run("cd /bin; export A='1 2'; exit 3", done.snapshot)
    assert done.exit_code == 3
    done = sandbox.run("echo $0 $PWD $A; rm /bin/sh", done.snapshot)
    assert done.output == "sh /bin 1 2\n"
    none = sandbox.run("true", done.snapshot)
    assert (none.exit_code, "there is no bash" in none.output) == (127, True)
    broken = sandbox.run("true", sandbox.apply(done.snapshot, Write({"bash": b"\x7fELF"}, executable=True)).snapshot)
    assert (broken.exit_code != 0, "/bin/bash" in broken.output) == (True, True)


def test_tests_are_taken_from_a_small_image(sandbox):
    work = sandbox.run("mkdir /tests; touch /tests/planted").snapshot
    taken = sandbox.apply(work, Take(image(sandbox, tar({"tests/test.sh": b"echo tested"})), ["/tests"])).snapshot
    assert sandbox.run("ls /tests; /tests/test.sh", taken).output == "test.sh\ntested\n"
