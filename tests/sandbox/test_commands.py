"""What carries over between commands, and that whatever a command does is an observation."""

import pytest

from envhost.shell.messages import LISTED_CHANGES, Read
from tests.sandbox.support import blob_sizes, changes, marked_sleep

pytestmark = pytest.mark.slow


def test_a_command_is_root_in_an_empty_workspace(either):
    done = either.run("id -u; pwd; ls -A; echo out > /dev/stdout; echo error >&2; cat; nonesuch")
    assert done.output == "0\n/workspace\nout\nerror\nbash: line 1: nonesuch: command not found\n"
    assert done.exit_code == 127


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("true", 0),
        ("exit 3", 3),
        ("set -eu; false; echo unreached", 1),
        ("trap 'true' EXIT; false", 1),
        ("set -a -C; IFS=x; exec >/dev/null 2>&-", 0),
        ("pwd() { :; }; printf() { :; }; PATH_=$PATH", 0),
        ("\nif then", 2),
    ],
)
def test_the_directory_and_exported_variables_carry_over(sandbox, ending, code):
    done = sandbox.run(f"mkdir 'a b'; cd 'a b'; export A=$'1\\n=é' EMPTY=; plain=1\n{ending}")
    assert done.exit_code == code
    after = sandbox.run('echo "$PWD|$A|${EMPTY-unset}|${plain-unset}"; env | grep -c envhost_; unset A', done.snapshot)
    assert after.output == "/workspace/a b|1\n=é||unset\n0\n"
    assert sandbox.run("echo ${A-unset}", after.snapshot).output == "unset\n"


def test_the_service_s_part_of_the_script_stays_out_of_sight(sandbox):
    assert sandbox.run("set -x; echo $#").output == "++ echo 0\n0\n"
    assert sandbox.run("trap 'echo bye >&2' EXIT").output == "bye\n"


def test_after_exec_the_files_are_kept_and_the_earlier_variables_too(sandbox):
    done = sandbox.run("exec touch made", sandbox.run("export A=1").snapshot)
    assert sandbox.run("ls; echo $A", done.snapshot).output == "made\n1\n"


def test_a_command_that_times_out_keeps_its_files_and_output(sandbox):
    done = sandbox.run("echo early | tee file; trap '' TERM; sleep 100", timeout_s=2)
    assert (done.output, done.exit_code, done.timed_out) == ("early\n", 124, True)
    assert sandbox.apply(done.snapshot, Read("file")).content == b"early\n"


def test_background_processes_end_with_their_command(either):
    sleep, find = marked_sleep()
    writer = "while :; do echo 1234567 >> log; done"
    done = either.run(f"setsid {sleep} & ({writer}) & until [ -s log ]; do :; done")
    assert (done.exit_code, find()) == (0, [])
    assert set(either.apply(done.snapshot, Read("log")).content.splitlines()) == {b"1234567"}


def test_an_operation_that_changes_nothing_stores_nothing(sandbox):
    start = sandbox.run("mkdir d; echo 1 > d/file; export A=1").snapshot
    before = blob_sizes(sandbox)
    done = sandbox.run("cat d/file; : <> d/file; cd /workspace; export A=1; echo 1 > /dev/shm/x", start)
    assert (done.snapshot, done.changes, blob_sizes(sandbox)) == (start, (), before)


def test_changes_are_listed(sandbox):
    start = sandbox.run("mkdir d e; touch d/1 d/2 e/old kept edited mode; echo a > same_size").snapshot
    command = "rm -r d e; mkdir e; touch e/new; echo >> edited; chmod +x mode; ln -s x link; "
    done = sandbox.run(command + "cp -p same_size t; echo b > same_size; touch -r t same_size; rm t", start)
    assert changes(done) == {
        **dict.fromkeys(["/workspace/d/1", "/workspace/d/2", "/workspace/e/old"], "deleted"),
        **dict.fromkeys(["/workspace/e/new", "/workspace/link"], "added"),
        **dict.fromkeys(["/workspace/edited", "/workspace/mode", "/workspace/same_size"], "modified"),
    }
    many = sandbox.run("touch {1..130}")
    assert (len(many.changes), many.unlisted_changes) == (LISTED_CHANGES, 30)


def test_a_removed_working_directory_gives_way_to_its_parent(sandbox):
    gone = sandbox.run("mkdir -p a/b; cd a/b; rm -r /workspace/a")
    done = sandbox.run("pwd", gone.snapshot)
    assert done.output == "[The directory /workspace/a/b is gone, so this runs in /workspace.]\n/workspace\n"
    assert sandbox.run("pwd", done.snapshot).output == "/workspace\n"


def test_terminals_shared_memory_and_devices_work(either):
    python = "import multiprocessing, os, pty; multiprocessing.Lock(); print(os.ttyname(pty.openpty()[1]))"
    done = either.run(
        f"python3 -c '{python}'; head -c 3 /dev/urandom | wc -c; cat <(echo piped) /dev/null; ls /dev/pts"
    )
    assert done.output == "/dev/pts/0\n3\npiped\nptmx\n"


def test_owners_can_be_changed_without_an_error(either):
    python = "import os; os.setgroups([5]); os.setgid(5); os.setuid(5)"
    command = (
        f"touch a; chown 5:5 a && tar --owner=7 -cf t a && tar -xf t && chmod 0 a && cat a && python3 -c '{python}'"
    )
    done = either.run(command)
    assert (done.output, done.exit_code) == ("", 0)


@pytest.mark.parametrize(
    ("command", "note"),
    [
        ("echo a\0b", "has a NUL character"),
        ("export BIG=$(printf %0200000d 0)", "variables were not kept"),
        ("export BIG=$(printf %02000000d 0)", "variables were not kept"),
        ("export V{1..1001}=1", "variables were not kept"),
        ("export ODD=$'\\xff'", "ODD was not kept"),
        ("mkdir $'\\xff'; cd $'\\xff'", "not UTF-8"),
        ("printf '\\xff\\0end'", "\ufffd\0end"),
        ("for i in {1..20}; do d=$(printf %0250d 0); mkdir $d; cd $d; done", "a path was too long"),
        ("ln -s $(printf %01001d 0) link", "a path was too long"),
        ("truncate -s 1T sparse", "may hold 1,024 MB"),
        ("touch -d @99999999999999 late; touch -d @-99999999999 early", ""),
        ("rm -r /workspace /dev/.shell/*", ""),
        ("chmod 0 . ..", ""),
        ("printf '/nowhere\\0A\\0=\\0\\0' > /dev/.shell/state; exec true", ""),
        ("kill -9 0; kill $$", ""),
        ("cd /dev/shm", ""),
        (f"#{'x' * 1_000_000}\necho long", "long"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_odd_commands_are_observations_and_the_episode_goes_on(sandbox, command, note):
    done = sandbox.run(command)
    assert note in done.output
    after = sandbox.run("echo next", done.snapshot)
    assert after.exit_code == 0
