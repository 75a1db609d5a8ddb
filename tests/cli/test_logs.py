"""Whatever a service's Python code prints is a line of JSON."""

import os
import subprocess
import sys

from tests.support.stores import log_lines

NOISY = """
import sys, threading, warnings
from envhost import logs
logs.configure("test")
print("two", "words\\nand 100% of a second line")
print("unfinished", end="", file=sys.stderr, flush=True)
warnings.warn("beware")
for target in (lambda: 1 / 0, sys.exit):
    (thread := threading.Thread(target=target)).start()
    thread.join()
"""


def run(source, **variables):
    command = [sys.executable, "-c", source]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_prints_warnings_and_uncaught_exceptions_are_json():
    ended = run(f"{NOISY}raise KeyError('last')")
    assert [line["message"] for line in log_lines(ended.stdout)] == ["two words", "and 100% of a second line"]
    unfinished, warning, in_thread, last = log_lines(ended.stderr)
    assert (unfinished["message"], "beware" in warning["message"]) == ("unfinished", True)
    assert in_thread["traceback"].endswith("ZeroDivisionError: division by zero")
    assert (last["level"], last["message"], ended.returncode) == ("error", "uncaught KeyError: 'last'", 1)


def test_the_message_of_an_exit_is_json():
    assert log_lines(run(f"{NOISY}sys.exit('a bad setting')").stderr)[-1]["message"] == "a bad setting"


def test_prints_are_left_alone_in_a_log_of_text():
    assert run(NOISY, ENVHOST_LOG_FORMAT="text").stdout == "two words\nand 100% of a second line\n"
