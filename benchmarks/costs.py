"""Measures the CPU time that a server spends on some work, archiving included."""

import statistics
from collections.abc import Awaitable, Mapping

from benchmarks.drivers import Batches, Sockets
from benchmarks.servers import OTHER, PARTS, Server
from benchmarks.tables import row, table


class Costs:
    """One server's CPU seconds for a unit of work, such as a step or an episode, in each round."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.rounds: list[dict[str, float]] = []

    async def measure(self, work: Awaitable[int]) -> None:
        """Measure one round, until its episodes are archived. `work` returns the number of units that it completed."""
        before = self.server.cpu_s_by_part()
        units = await work
        self.server.settle()
        after = self.server.cpu_s_by_part()
        self.rounds.append({part: (after[part] - before[part]) / units for part in after})

    def totals(self, scale: float) -> list[float]:
        """Return each round's total CPU seconds, multiplied by `scale`. Pass 1e3 for milliseconds."""
        return [sum(parts.values()) * scale for parts in self.rounds]


async def cpu_per_step(driver: Sockets | Batches, steps: int) -> float:
    """Return the server's CPU time for one step, in microseconds."""
    costs = Costs(driver.server)
    await costs.measure(driver.run(steps))
    return costs.totals(1e6)[0]


def print_by_part(costs: Mapping[str, Costs], unit: str, scale: float) -> None:
    """Print a table of the median CPU time of each of envhost's parts."""
    table(f"{unit}, by part", *PARTS, OTHER)
    for name, cost in costs.items():
        if cost.server.service:
            medians = (statistics.median(each[part] for each in cost.rounds) for part in (*PARTS, OTHER))
            row(name, *(f"{median * scale:.2f}" for median in medians))
