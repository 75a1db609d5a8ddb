"""Prints a digest of some items of each generator that is named, so that two processes can be compared."""

import hashlib
import json
import sys

SEEDS = (11, 2**61 + 5)


def digests(tasks, seeds=SEEDS):
    from envhost_reasoning_gym.generators.puzzles import generate

    def digest(puzzle):
        return hashlib.sha256(f"{puzzle.item['question']} {puzzle.reference}".encode()).hexdigest()

    return {task: sorted(digest(generate(task, seed)) for seed in seeds) for task in tasks}


if __name__ == "__main__":
    import time_machine

    with time_machine.travel(2_000_000_000):
        print(json.dumps(digests(sys.argv[1:], SEEDS[::-1])))
