"""What the command shows to people: its help, its completion, its tables and the welcome of `envhost up`."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from rich.cells import cell_len
from typer.testing import CliRunner

from envhost.description import Description
from envhost_backends.proxy.folders import READY, FolderState, write_state
from envhost_cli.local.environments import Served
from envhost_cli.local.parts import folder_states
from envhost_cli.local.welcome import Listed, list_environments, welcome
from envhost_cli.main import build_app
from envhost_cli.terminal import print_report, print_status, print_table
from envhost_gateway.settings import Settings

REPORT = """\
## aegis

**DEGRADED: of 4 episodes, 1 failed.** The mean score leaves them out.

| task | episodes | mean score (95%)       | mean reward (95%)         | false_positives |
| ---- | -------- | ---------------------- | ------------------------- | --------------- |
| easy | 4        | 0.000 (0.000 to 0.602) | -6.750 (-14.228 to 0.728) | 16              |

1 failed, and left out of every mean:
- 1 × `[red]__init__ | :smile: \x1b[2J`"""


@pytest.fixture(scope="module")
def commands():
    """Every command, by its words."""

    def walk(words, command):
        yield words, command
        for name, each in getattr(command, "commands", {}).items():
            yield from walk((*words, name), each)

    return dict(walk((), typer.main.get_command(build_app())))


@pytest.fixture
def on_terminal(capsys, monkeypatch):
    """Returns what a function prints on a terminal of that width, without its styles."""

    def show(width, function, *arguments):
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        function(*arguments)
        return re.sub(r"\x1b\[\d+m", "", capsys.readouterr().out)

    return show


def test_the_help_lists_the_commands_in_the_order_of_use(commands):
    listed = re.findall(r"^│ ([a-z]+) ", CliRunner().invoke(build_app(), ["-h"]).stdout, re.MULTILINE)
    assert listed[:6] == ["up", "new", "check", "eval", "compare", "train"]
    assert sorted(listed) == sorted(commands[()].commands)


def test_every_flag_has_help_and_every_example_can_be_parsed(commands):
    assert [(words, each.name) for words, command in commands.items() for each in command.params if not each.help] == []
    examples = 0
    for words, command in commands.items():
        for line in re.findall(r"^    envhost (.*)", inspect.cleandoc(command.help).replace("\\\n", ""), re.MULTILINE):
            arguments = shlex.split(line)
            assert tuple(arguments[: len(words)]) == words
            command.make_context("envhost", arguments[len(words) :])
            examples += 1
    assert examples > 20


@pytest.mark.slow
def test_bash_completes_commands_and_values_and_nothing_is_written(tmp_path):
    script = """
    eval "$(envhost --show-completion)"
    for line in "envhost --version e" "envhost eval aegis --policy o"; do
        COMP_WORDS=($line) COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _envhost_completion envhost
        echo "${COMPREPLY[*]}"
    done
    """
    variables = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    offered = subprocess.check_output(["bash", "--norc", "-c", script], cwd=tmp_path, env=variables, text=True)
    assert offered.splitlines() == ["eval export envs", "oracle"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("width", [60, 80, 120])
def test_a_report_fits_the_terminal_with_every_figure_and_no_markdown(on_terminal, width):
    shown = on_terminal(width, print_report, REPORT)
    assert max(map(len, shown.splitlines())) <= width
    assert not re.search(r"(?m)^(\||#)|\*\*|\x1b", shown)
    for text in ("0.000 (0.000 to 0.602)", "-6.750 (-14.228 to 0.728)", "16", "[red]__init__ | :smile: ?[2J"):
        assert text in shown
    assert shown.count("easy") == (1 if width == 120 else 2)


def test_a_report_stays_markdown_in_a_pipe(capsys):
    print_report(REPORT)
    assert capsys.readouterr().out == REPORT.replace("\x1b", "?") + "\n"


def test_a_table_in_a_pipe_has_one_aligned_line_for_each_row(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    print_table(("name", "steps"), [("日本語", "7"), ("a\nb\x1b[2J", "1,000"), ("[bold]", "-")])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["name", "日本語", r"'a\nb\x1b[2J'", "[bold]"]
    assert len(set(map(cell_len, lines))) == 1


async def test_the_welcome_marks_what_is_not_running_and_suggests_only_what_is(tmp_path):
    settings = Settings(data_dir=tmp_path, host="0.0.0.0", port=9000, access="public")
    folder_states(settings).mkdir(parents=True)
    for name, state in {"a": FolderState(), "b": FolderState("failed", "no app"), "c": READY}.items():
        write_state(folder_states(settings), name, state)
    text = welcome(settings, await list_environments(settings, [Served("/home/ada/draft", tmp_path)], ["added", "c"]))
    assert "a (still starting), b (failed to start), c, draft (not running yet), added\n" in text
    assert "envs list --gateway http://127.0.0.1:9000\n" in text
    assert "http://127.0.0.1:9000/ui/playground/c\n" in text
    assert "0.0.0.0" not in text


def test_the_welcome_suggests_an_evaluation_that_is_short_calls_no_model_and_has_enough_rows():
    def listed(name, rows, **more):
        task = {"id": "all", "sizes": {"test": rows}, "data_digest": "0"}
        return Listed(name, description=Description(name=name, version="1", tasks=[task], **more))

    text = welcome(Settings(), [listed("judged", 9, makes_calls=True), listed("empty", 0), listed("quiz", 2)])
    assert "eval quiz --policy random --episodes 2 --max-steps 100 " in text
    assert " new tally\n" in welcome(Settings(), [])


def test_a_welcome_that_cannot_be_printed_does_not_stop_the_service(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w", encoding="ascii") as pipe:  # Closing it raises if the text is still in its buffer.
        monkeypatch.setattr(sys, "stdout", pipe)
        print_status("--data-dir café")
        assert os.read(reading, 100) == b"--data-dir caf?\n"
        os.close(reading)
        print_status("nobody reads this")
    monkeypatch.setattr(sys, "stdout", None)
    print_status("standard output is closed")
