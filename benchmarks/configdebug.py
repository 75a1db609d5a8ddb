"""Measures ConfigDebug's CPU time for a step and a reset, and for a step on a file that is ten times as large.

Run it as `python -m benchmarks.configdebug`. Each step submits a correct repair, which the environment parses,
validates and compares.
"""

import json
import statistics
import time
import timeit
from collections.abc import Callable

from envhost.local import make_setup
from envhost_configdebug import ConfigDebug
from envhost_configdebug.models import Action

SEEDS = range(20)
DIFFICULTIES = ("easy", "medium", "hard", "expert")
ROUNDS = 5
SMALL = 20

ENV = ConfigDebug()

# For each format: the start of a file, a part that is repeated with a new number, and the end of the file.
GROWING = {
    "yaml": ("", "relay{n}:\n  port: {n}\n  zones: [north, south]\n", ""),
    "dockerfile": ("FROM debian:12-slim\n", "ENV STEP_{n}=on\nRUN make part{n}\nCOPY part{n} /srv/part{n}\n", ""),
    "compose": ("services:\n", '  web{n}:\n    image: nginx:1.27\n    ports: ["2{n}:80"]\n    restart: always\n', ""),
    "kubernetes": (
        "",
        "---\napiVersion: v1\nkind: Service\nmetadata:\n  name: web{n}\nspec:\n  ports:\n  - port: 80\n",
        "",
    ),
    "github-actions": (
        "on: push\njobs:\n",
        "  job{n}:\n    runs-on: ubuntu-latest\n    steps:\n    - run: make {n}\n",
        "",
    ),
    "nginx": ("events {}\nhttp {\n", "  server {{\n    listen 2{n};\n    root /srv/site{n};\n  }}\n", "}\n"),
}


def file_of(file_type: str, parts: int) -> str:
    numbers = range(1000, 1000 + parts)
    if file_type == "json":
        return json.dumps({f"relay{n}": {"port": n, "zones": ["north", "south"]} for n in numbers}, indent=2)
    start, part, end = GROWING[file_type]
    return start + "".join(part.format(n=n) for n in numbers) + end


def solving_step(task: str, seed: int, **options: str) -> tuple[float, Callable[[], None]]:
    """Return the CPU milliseconds of a reset, and a function that takes the step that solves the episode."""
    started = time.process_time()
    scenario = ENV.scenario(make_setup(ENV, task, seed=seed, options=options))
    state, observation = ENV.reset(scenario)
    reset = (time.process_time() - started) * 1000
    action = Action(fixed_config=options["config"]) if "config" in options else ENV.oracle()(observation)

    def step() -> None:
        if (score := ENV.step(scenario, state, action)[1].score) != 0.99:
            raise SystemExit(f"{task}, seed {seed}: a right repair scored {score}")

    return reset, step


def milliseconds(step: Callable[[], None], times: int) -> float:
    return timeit.timeit(step, timer=time.process_time, number=times) * 1000 / times


def growth(task: str, file_type: str) -> float:
    """Return how many times as long a step takes on the large file as on the small one.

    The result is the median of several rounds. Each round steps the small file ten times, and the large file once.
    """
    files = (file_of(file_type, parts) for parts in (SMALL, 10 * SMALL))
    small, large = (solving_step(task, 0, config=text, difficulty="easy")[1] for text in files)
    return statistics.median(milliseconds(large, 1) / milliseconds(small, 10) for _ in range(3 * ROUNDS))


def main() -> None:
    print(f"CPU ms, mean of {len(SEEDS)} seeds.")
    print(f"{'':<16}{'step, easy to expert':>30}{'reset, easy to expert':>32}{'10x size':>10}")
    for task in ENV.tasks:
        file_type = task.details["file_type"]
        ratio = growth(task.id, file_type)
        levels = [[solving_step(task.id, seed, difficulty=level) for seed in SEEDS] for level in DIFFICULTIES]
        steps = " / ".join(f"{statistics.mean(milliseconds(s, ROUNDS) for _, s in runs):.2f}" for runs in levels)
        resets = " / ".join(f"{statistics.mean(reset for reset, _ in runs):.1f}" for runs in levels)
        print(f"{file_type:<16}{steps:>30}{resets:>32}{ratio:>9.1f}x")


if __name__ == "__main__":
    main()
