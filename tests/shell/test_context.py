"""`ctx.shell` and `ShellEnvironment`, played in this process with a sandbox service of its own."""

import errno
import inspect
from pathlib import Path

import pytest

from envhost import AsyncEnvironment, Client, EnvhostError, Model, Outcome, Task, play
from envhost.calls.hosts import UnrecordedCall
from envhost.local import Runner
from envhost.shell.messages import LONGEST_COMMAND_S, MAX_PATHS, MAX_READ_BYTES
from tests.shell.workbench import IDLE, SUBMIT, Workbench, bash, run

pytestmark = pytest.mark.slow


class Scripted(AsyncEnvironment[None, Model, Model, Model]):
    """Each step awaits the function that is given as its action, and notes what that returns."""

    name, version, tasks = "scripted", "1", (Task("only", "Only", "easy"),)

    def scenario(self, setup):
        return None

    async def reset(self, scenario, ctx):
        return Model(), Model()

    async def step(self, scenario, state, action, ctx):
        return state, Outcome(Model(), 0.0, metadata={"returned": await action(ctx.shell)})


@pytest.fixture
def runner():
    with Runner(Scripted()) as runner:
        yield runner


def step(runner, work, recorded=None):
    return runner.step(None, Model(), work, recorded)[1].metadata["returned"]


def played(*actions, task="clean"):
    script = iter(actions)
    return play(Workbench(), lambda _: next(script), task)


def results(*actions):
    ending = bash("mkdir -p /workspace/work; echo 1 > /workspace/work/score"), SUBMIT
    return [each.observation.result for each in played(*actions, *ending).outcomes[: len(actions)]]


def test_files_the_directory_and_exported_variables_carry_over_even_a_step_without_a_shell():
    first = bash("mkdir sub; cd sub; export KEPT=1; lost=2; echo text > file")
    assert results(first, IDLE, bash('echo "$PWD $KEPT [$lost]"; cat file ../given.txt'))[2] == (
        "/workspace/sub 1 []\ntext\ngiven"
    )


def test_the_agent_reads_how_a_command_ended(monkeypatch):
    monkeypatch.setattr(Workbench, "command_timeout_s", 3)
    assert results(bash("true"), bash("echo no >&2; exit 3"), bash("echo begun | tee f; sleep 60"), bash("cat f")) == [
        "[No output]",
        "no\n[Exit code 3]",
        "begun\n[The command was stopped after 3 s.]",
        "begun",
    ]


def test_gathered_commands_run_in_their_order():
    assert results(run("sleep 0.2; echo 1 >> f", "echo 2 >> f", "echo 3 >> f"), bash("cat f"))[1] == "1\n2\n3"


def test_a_refused_tool_call_changes_no_file():
    assert results(run("touch made", then="refuse"), bash("ls")) == ["Refused.", "given.txt"]


@pytest.mark.parametrize(("task", "score"), [("copy", 1), ("clean", 0.25)])
def test_a_clean_base_takes_only_the_named_paths(task, score):
    work = bash("mkdir work; echo 0.25 > work/score; echo 1 > planted")
    assert played(work, SUBMIT, task=task).score == score


@pytest.mark.parametrize("task", ["copy", "clean"])
def test_the_grader_gets_neither_the_agents_variables_nor_its_directory(task):
    work = bash("mkdir work; echo 0.25 > work/score; export SCORE=1; cd work; echo 1 > planted")
    assert played(work, SUBMIT, task=task).score == 0.25


def test_a_grader_that_could_not_run_is_a_failure():
    with pytest.raises(EnvhostError, match=r"could not be graded: the test said .*No such file"):
        played(SUBMIT)


def test_filling_the_disk_so_that_the_hidden_tests_do_not_fit_is_refused_and_fails_no_step(tmp_path, monkeypatch):
    (tmp_path / "envhost.toml").write_text("[envs.workbench.sandbox]\ndisk_mb = 1\n")
    monkeypatch.setenv("ENVHOST_CONFIG", str(tmp_path / "envhost.toml"))
    fill = bash("mkdir work; echo 1 > work/score; truncate -s $((2**20 - 10)) log")
    episode = played(fill, SUBMIT, bash("rm log"), SUBMIT, task="copy")
    refusal = episode.outcomes[1].observation
    assert (refusal.error, "workspace is full" in refusal.result, episode.score) == (True, True, 1)


def test_a_command_is_stopped_before_a_client_stops_waiting():
    assert Workbench.command_timeout_s + 5 <= inspect.signature(Client).parameters["timeout"].default


def test_reading_and_writing(runner):
    async def write(shell):
        await shell.write_files({Path("a/b.txt"): "é\n", "/tmp/bytes": b"\xff\x00"})
        await shell.write("tool", "#!/bin/sh\necho ran", executable=True)

    async def read(shell):
        ran = await shell.run("./tool")
        return ran.output, await shell.read(Path("a/b.txt")), await shell.read_bytes("/tmp/bytes")

    step(runner, write)
    assert step(runner, read) == ("ran\n", "é\n", b"\xff\x00")


def test_a_file_that_cannot_be_read_or_written_raises_an_error_that_the_step_may_catch(runner):
    async def work(shell):
        await shell.run(f"head -c {MAX_READ_BYTES} /dev/zero > most; cp most more; echo >> more")
        found = [len(await shell.read_bytes("most"))]
        for attempt in (shell.read("none"), shell.read("/tmp"), shell.read("more"), shell.write("most/below", "")):
            with pytest.raises(OSError) as raised:
                await attempt
            found.append(raised.value.errno)
        return found

    *found, below = step(runner, work)
    assert found == [MAX_READ_BYTES, errno.ENOENT, errno.EISDIR, errno.EFBIG]
    assert below in (errno.ENOTDIR, errno.EEXIST)


def test_a_copy_stays_apart_and_a_saved_workspace_can_be_restored(runner):
    step(runner, lambda shell: shell.write("f", "first"))
    saved = step(runner, lambda shell: shell.save())

    async def change_both(shell):
        copy = shell.copy()
        await shell.write("f", "second")
        await copy.write("g", "in the copy")
        return (await copy.run("cat f g")).output

    async def go_back(shell):
        shell.restore(saved)

    assert step(runner, change_both) == "firstin the copy"
    assert step(runner, lambda shell: shell.run("cat *")).output == "second"
    step(runner, go_back)
    assert step(runner, lambda shell: shell.run("cat *")).output == "first"


def test_a_replay_gets_the_recorded_output_and_fails_on_another_command(runner):
    first = step(runner, lambda shell: shell.run("date +%N"))
    recorded, runner.snapshot = runner.calls, None
    assert step(runner, lambda shell: shell.run("date +%N"), recorded) == first
    with pytest.raises(UnrecordedCall, match=r"ctx.shell\('run'\).*its request has changed"):
        step(runner, lambda shell: shell.run("date"), recorded)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda shell: shell.run(["ls", "-l"]), "Expected `str`, got `array`.*command"),
        (lambda shell: shell.run("true", 0), "timeout"),
        (lambda shell: shell.run("true", LONGEST_COMMAND_S + 1), "86400.*timeout"),
        (lambda shell: shell.read(""), "path"),
        (lambda shell: shell.write_files(dict.fromkeys(map(str, range(MAX_PATHS + 1)), "")), "10000.*files"),
        (lambda shell: shell.write("f", bytes(7 << 20)), "is over 8,388,608 bytes"),
    ],
)
def test_a_wrong_use_fails_the_step_and_names_the_cause(runner, work, cause):
    with pytest.raises(EnvhostError, match=cause) as raised:
        step(runner, work)
    assert raised.value.code == "environment_failed"


def test_only_a_digest_can_be_restored(runner):
    async def work(shell):
        shell.restore("ubuntu:24.04")

    with pytest.raises(ValueError, match="pass a value that `save` returned"):
        step(runner, work)
