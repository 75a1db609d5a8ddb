"""Runs a stage's tests, and reads the reward that they wrote."""

import json
import shlex
from collections.abc import Mapping

from envhost.grading import GradingFailed
from envhost.harbor.rows import TESTS, VERIFIER_LOGS, Stage
from envhost.shell.workspace import Shell

_QUOTED_CHARS = 1000


def script_command(path: str, variables: Mapping[str, str]) -> str:
    """Return a command that runs a script as Harbor does: through its shebang line, with these variables set."""
    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), path])


async def run_tests(stage: Stage, shell: Shell) -> float:
    """Run a stage's tests in `shell`, which is the grading copy, and return the reward.

    `GradingFailed` messages quote the tests' output only after a colon, because the host hides everything from there
    on.
    """
    # The sandbox service copies these paths itself, so no program that the agent has planted can interfere.
    await shell.take(shell.copy(stage.tests), [TESTS, VERIFIER_LOGS])
    done = await shell.run(script_command(f"{TESTS}/test.sh", stage.verifier_variables), stage.verifier_timeout_s)
    tail = done.output[-_QUOTED_CHARS:] or "they printed nothing"
    if done.timed_out:
        raise GradingFailed(f"the task's tests did not end within {stage.verifier_timeout_s:g} s: {tail}")
    for name in ("reward.json", "reward.txt"):
        try:
            return read_reward(name, await shell.read_bytes(f"{VERIFIER_LOGS}/{name}"))
        except FileNotFoundError:
            continue
        except OSError as error:
            raise GradingFailed(f"the task's {name} cannot be read: {error.strerror}") from None
    raise GradingFailed(f"the task's tests wrote no reward.txt or reward.json in {VERIFIER_LOGS}: {tail}")


def read_reward(name: str, content: bytes) -> float:
    """Parse a reward file. If it has several keys, `reward` is used. Values are never clipped or averaged."""
    try:
        rewards = json.loads(content) if name == "reward.json" else {"reward": float(content.decode("utf-8-sig"))}
    except (ValueError, RecursionError):
        rewards = None
    if not (isinstance(rewards, dict) and rewards):
        wanted = "an object of numbers" if name == "reward.json" else "a number"
        raise GradingFailed(f"the task's {name} is not {wanted}: {content[:100]!r}")
    if len(rewards) > 1 and "reward" not in rewards:
        raise GradingFailed(f"the task's {name} has several keys, and none is `reward`: {', '.join(rewards)[:200]}")
    reward = rewards.get("reward", next(iter(rewards.values())))
    if not (isinstance(reward, int | float) and 0 <= reward <= 1):
        raise GradingFailed(f"the reward in the task's {name} is not a number from 0 to 1: {reward!r:.100}")
    return float(reward)
