"""Measures the memory of a replica whose task has a million rows. Run `python -m benchmarks.rows`."""

import json
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import servers
from benchmarks.tables import row, table
from harness.calls import Native, ok
from harness.service import Service

_SIZES = (1_000, 1_000_000)
_PROCESSES, _EPISODES = 4, 2_000


def write_rows(path: Path, count: int) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        for number in range(count):
            terms = [rng.randrange(1000) for _ in range(40)]
            question = f"Problem {number}. What is {' + '.join(map(str, terms))}?"
            file.write(json.dumps({"question": question, "answer": sum(terms)}) + "\n")


def play(service: Service) -> None:
    session = Native(service.http, "rows")
    terms = session.first["observation"]["question"].partition(" is ")[2].rstrip("?").split(" + ")
    assert ok(session.step({"answer": str(sum(map(int, terms)))}))["reward"] == 1
    session.close()


def measure(folder: Path, count: int) -> list[str]:
    file = folder / "rows" / "questions.jsonl"
    write_rows(file, count)
    with Service(folder / str(count), [str(file.parent)], processes=_PROCESSES) as service:
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(play, [service] * _EPISODES))
        guard, _, *steppers = processes = service.processes("env")
        own = max(_kib(each.pid, "smaps_rollup", "Pss_Anon") for each in steppers)
        together = sum(_kib(each.pid, "smaps_rollup", "Pss_Anon") for each in processes)
        sizes = file.stat().st_size / 1024, _kib(guard.pid, "status", "VmHWM"), own, together
        return [
            f"{count:,}",
            f"{sum(guard.cpu_times()[:2]):.1f}",
            *(f"{size / 1024:.0f}" for size in sizes),
            str(len(processes)),
        ]


def _kib(pid: int, file: str, field: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def main() -> None:
    print(servers.machine())
    memory = ("MiB at the peak of loading", "MiB of the largest step process", "MiB of all, without the copy")
    table("Rows", "CPU seconds to load", "MiB of the file", *memory, "Processes")
    with tempfile.TemporaryDirectory() as folder:
        Service(folder).command("new", "rows", "--kind", "qa", "--no-holdout", cwd=folder, check=True)
        module = Path(folder, "rows", "rows_env.py")
        module.write_text(module.read_text().replace('"questions.csv", holdout=0', '"questions.jsonl"'))
        for count in _SIZES:
            row(*measure(Path(folder), count))


if __name__ == "__main__":
    main()
