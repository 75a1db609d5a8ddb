"""Grades a package in two sandboxes, so that the agent's code cannot reach pytest or the expected values.

The first sandbox calls the package's functions with the hidden arguments, and prints the results. The second sandbox
receives only that printed text, and runs pytest to compare it with the expected values.
"""

import json
import shlex

from packages import Package

from envhost import CommandResult, GradingFailed, Shell

CALLS_TIMEOUT_S = 10
CALLER = """
import importlib, json, sys
with open(3, "w") as results:
    for module, function, argument in json.loads(sys.argv[1]):
        print(json.dumps(getattr(importlib.import_module(module), function)(argument)), file=results)
"""
HIDDEN_TESTS = """
import json, pathlib, pytest
EXPECTED = json.loads(pathlib.Path("expected.json").read_text())
RESULTS = pathlib.Path("results.txt").read_bytes().splitlines()

@pytest.mark.parametrize("number", range(len(EXPECTED)))
def test_result(number):
    assert RESULTS[number] == json.dumps(EXPECTED[number]).encode()
"""
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -qx --tb=line --assert=plain -p no:cacheprovider"


async def grade(package: Package, submitted: Shell) -> float:
    """Return 1 if every hidden test passes, and 0 otherwise.

    Before returning 0, run the same tests on a correct package. If that fails too, the grader is at fault and not the
    agent, so raise `GradingFailed`.
    """
    if (await _test(package, submitted)).exit_code == 0:
        return 1.0
    control = submitted.original()
    await control.write_files(package.correct)
    if (done := await _test(package, control)).exit_code != 0:
        raise GradingFailed(f"the hidden tests do not pass for a correct package; pytest exits with {done.exit_code}")
    return 0.0


async def _test(package: Package, shell: Shell) -> CommandResult:
    calls = json.dumps([(f"{package.name}.{case.module}", case.function, case.argument) for case in package.hidden])
    # The results are written to file descriptor 3, so that the package's own output cannot mix with them.
    call = shlex.join(["python3", "-Bc", CALLER, calls]) + " 3>&1 >/dev/null 2>&1"
    results = await shell.run(call, CALLS_TIMEOUT_S)
    judge = shell.original()
    await judge.write_files(
        {
            "hidden/test_hidden.py": HIDDEN_TESTS,
            "hidden/expected.json": json.dumps([case.expected for case in package.hidden]),
            "hidden/results.txt": results.output,
        }
    )
    return await judge.run(f"cd hidden && {PYTEST}")
