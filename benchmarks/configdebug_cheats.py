"""Measures what a policy can score in ConfigDebug by memorising `train`, and how much of `test` is new.

Run it as `python -m benchmarks.configdebug_cheats [DIFFICULTY ...]`. Lines are compared without their indentation.
"""

import random
import statistics
import sys

from envhost import Split, play
from envhost.checker.learned import measure
from envhost.local import make_setup
from envhost_configdebug import ConfigDebug

TRAIN, TEST = 200, 40

ENV = ConfigDebug()


def distinct_lines(task: str, difficulty: str, split: Split, files: int) -> list[set[str]]:
    """Return the set of distinct lines in each broken file."""
    setups = (
        make_setup(ENV, task, split=split, seed=seed, options={"difficulty": difficulty}) for seed in range(files)
    )
    texts = (ENV.reset(ENV.scenario(setup))[1].broken_config for setup in setups)
    return [{line.strip() for line in text.splitlines()} - {""} for text in texts]


def figures(task: str, difficulty: str) -> dict[str, float]:
    options = {"difficulty": difficulty}
    seen = set().union(*distinct_lines(task, difficulty, "train", TRAIN))
    files = distinct_lines(task, difficulty, "test", TEST)
    pooled = set().union(*files)
    scores: dict[str, list[float]] = {}
    for seed in range(TEST):
        for name, policy in {"oracle": ENV.oracle(), **ENV.cheats(random.Random(seed))}.items():
            score = play(ENV, policy, task, split="test", seed=seed, options=options).score
            scores.setdefault(name, []).append(score or 0.0)
    return {
        "seen, pooled": len(pooled & seen) / len(pooled),
        "seen, in a file": statistics.fmean(len(lines & seen) / len(lines) for lines in files),
        "oracle": statistics.fmean(scores.pop("oracle")),
        "best fixed cheat": max(map(statistics.fmean, scores.values())),
        **{name: result.score for name, result in measure(ENV, task, options, TRAIN, TEST).items()},
    }


def main() -> None:
    print(f"Fitted on {TRAIN} files of train, and played on {TEST} of test.")
    for difficulty in sys.argv[1:] or ("easy", "medium", "hard", "expert"):
        for task in ENV.tasks:
            found = "; ".join(f"{name} {value:.3f}" for name, value in figures(task.id, difficulty).items())
            print(f"{difficulty} {task.details['file_type']}: {found}", flush=True)


if __name__ == "__main__":
    main()
