"""Read, Write and Take."""

import pytest

from envhost.shell.messages import MAX_READ_BYTES, Read, Take, Write
from tests.sandbox.support import SECRET, changes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    (folder / "secret").write_text(SECRET)
    return folder


@pytest.fixture(scope="module")
def odd(sandbox, outside):
    return sandbox.run(
        f"echo text > file; mkdir d; mkfifo fifo; ln -s loop loop; ln -s /workspace/file link; ln -s {outside} out; "
        f"ln -s ../../../../../../..{outside} up; ln -s /proc/self/root magic; ln -s /dev/zero zero; "
        f"truncate -s {MAX_READ_BYTES + 1} large; truncate -s {MAX_READ_BYTES} largest"
    ).snapshot


def test_written_files_are_the_command_s_own(either):
    written = either.apply(None, Write({"a/b/run": b"#!/bin/sh\necho ran", "/opt/empty": b""}, executable=True))
    assert changes(written) == {"/workspace/a/b/run": "added", "/opt/empty": "added"}
    again = either.apply(written.snapshot, Write({"a/b/run": b"#!/bin/sh\necho ran again"}))
    done = either.run("a/b/run; stat -c '%u %a' a a/b/run; cd a; echo x > b/new; chmod 0 b/new b", again.snapshot)
    assert done.output == "ran again\n0 755\n0 755\n"
    assert either.apply(done.snapshot, Read("b/new")).content == b"x\n"


def test_reading_follows_links_inside_the_sandbox(sandbox, odd):
    assert sandbox.apply(odd, Read("link")).content == b"text\n"
    assert sandbox.apply(odd, Read("/bin/sh")).content.startswith(b"\x7fELF")
    assert len(sandbox.apply(odd, Read("largest")).content) == MAX_READ_BYTES


@pytest.mark.parametrize(
    ("path", "error"),
    {
        **dict.fromkeys(["missing", "out/secret", "up/secret", "magic/etc/passwd", "zero"], "ENOENT"),
        **{"d": "EISDIR", "fifo": "EINVAL", "loop": "ELOOP", "large": "EFBIG", "file/x": "ENOTDIR"},
        **{"a\0b": "EINVAL", "x" * 300: "ENAMETOOLONG"},
    }.items(),
    ids=lambda value: ascii(value[:20]),
)
def test_what_cannot_be_read(sandbox, odd, path, error):
    done = sandbox.apply(odd, Read(path))
    assert (done.error, done.path, done.snapshot, done.content) == (error, path, odd, b"")


@pytest.mark.parametrize(
    ("path", "error"),
    {
        **{"d": "EISDIR", "d/": "EISDIR", "..": "EISDIR", "file/x": "ENOTDIR", "fifo/x": "ENOTDIR", "loop/x": "ELOOP"},
        **{"out/x": "ENOENT", "up/x": "ENOENT", "/usr/x": "EROFS", "/dev/null": "EROFS", "/proc/x/y": "EROFS"},
        **{"a\0b": "EINVAL", "x" * 300: "ENAMETOOLONG"},
    }.items(),
    ids=lambda value: ascii(value[:20]),
)
def test_if_one_file_cannot_be_written_none_is(sandbox, odd, outside, path, error):
    done = sandbox.apply(odd, Write({"first": b"1", path: b"2"}))
    assert (done.error, done.path, done.snapshot) == (error, path, odd)
    assert [each.name for each in outside.iterdir()] == ["secret"]


def test_writing_replaces_a_link_or_a_fifo(sandbox, odd):
    done = sandbox.apply(odd, Write({"link": b"1", "fifo": b"2", "zero": b"3"}))
    assert sandbox.run("cat link fifo zero file", done.snapshot).output == "123text\n"


def test_take_brings_only_the_named_paths(either):
    clean = either.run("mkdir src; echo old | tee src/a src/gone removed kept; ln -s /home way").snapshot
    command = "rm src/gone removed way; echo new | tee src/a kept planted; ln src/a src/b; ln -s /etc src/link; "
    work = either.run(command + "mkdir -p way/in; echo deep > way/in/x; chmod 0 src/a; cd /; export A=1", clean)
    taken = either.apply(clean, Take(work.snapshot, ["src", "src/a", "/workspace/removed", "./way/in/x", "no/such"]))
    done = either.run("echo $PWD $A * src/*; cat kept src/a way/in/x; stat -c '%h %a' src/b; ls /home", taken.snapshot)
    assert done.output == "/workspace kept src way src/a src/b src/link\nold\nnew\ndeep\n2 0\n"
    assert changes(taken)["/workspace/src/gone"] == "deleted"
    assert either.apply(taken.snapshot, Take(work.snapshot, ["src"])).snapshot == taken.snapshot


def test_take_of_everything_keeps_the_directory_and_the_variables(sandbox):
    clean = sandbox.run("touch old; export A=clean").snapshot
    work = sandbox.run("rm old; touch new; cd /tmp; export A=planted B=planted", clean).snapshot
    taken = sandbox.apply(clean, Take(work, ["/"])).snapshot
    assert sandbox.run("echo * $A $B", taken).output == "new clean\n"


def test_take_follows_no_link(sandbox, odd):
    for path, error in {"out/secret": "ELOOP", "/usr/bin": "EROFS", "/proc": "EROFS", "a\0": "EINVAL"}.items():
        done = sandbox.apply(None, Take(odd, ["file", path]))
        assert (done.error, done.path) == (error, path)
    taken = sandbox.apply(None, Take(odd, ["out", "fifo", "../../../workspace/loop"])).snapshot
    assert sandbox.run("stat -c %F *", taken).output == "fifo\nsymbolic link\nsymbolic link\n"
