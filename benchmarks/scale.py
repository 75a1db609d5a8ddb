"""Measures throughput, latency, memory, plain HTTP and long runs with the counter.

Run `python -m benchmarks.scale [PART...]`.
"""

import argparse
import asyncio
import contextlib
import resource
import statistics
import time

import httpx
import uvloop

from benchmarks import servers
from benchmarks.costs import cpu_per_step
from benchmarks.drivers import INCREMENTS, Batches, Sockets, check
from benchmarks.servers import Server
from benchmarks.tables import row, table

KINDS = {
    "OpenEnv, ordinary": lambda: servers.openenv_counter("ordinary"),
    "OpenEnv, async": lambda: servers.openenv_counter("async"),
    "envhost": servers.envhost,
}


async def latency() -> None:
    table("Server", "Sessions", "Steps a second", "Median ms", "99th percentile ms")
    with contextlib.ExitStack() as stack:
        running = {name: stack.enter_context(start()) for name, start in KINDS.items()}
        for sessions, steps in ((1, 3000), (64, 25_600), (1024, 30_720)):
            for name, server in running.items():
                driver = Sockets(server, sessions)
                await driver.open()
                await driver.run(steps // 10)
                began = time.perf_counter()
                rate = await driver.run(steps) / (time.perf_counter() - began)
                cuts = statistics.quantiles(driver.latencies, n=100)
                row(name, f"{sessions:,}", f"{rate:,.0f}", f"{cuts[49] * 1e3:.2f}", f"{cuts[98] * 1e3:.2f}")
                await driver.close()


async def memory(sockets: int = 10_000, held: int = 100_000) -> None:
    table("Server", "Seconds to start", "MiB at rest", "KiB for an idle session with a socket", "KiB without one")
    for name in ("OpenEnv, async", "envhost"):
        with KINDS[name]() as server:
            await asyncio.sleep(2)
            at_rest, driver, without = server.memory(), Sockets(server, sockets), "none are kept"
            await driver.open()
            connected = server.memory()
            if server.service:
                for _ in range(held // 1000):
                    made = server.service.http.post(
                        "/v1/batch", json={"ops": [{"op": "create", "env": "counter"}] * 1000}
                    )
                    check(made.json()["results"][-1]["observation"], 0)
                without = f"{(server.memory() - connected) / held / 1024:.1f}"
            each = (connected - at_rest) / sockets / 1024
            row(name, f"{server.start_s:.1f}", f"{at_rest / 2**20:.0f}", f"{each:.1f}", without)
            driver.abort()


async def http(steps: int = 60, sessions: int = 64) -> None:
    async def play_over(client: httpx.AsyncClient, server: Server, number: int) -> None:
        count = 0
        for _ in range(steps):
            action = {"inc": next(INCREMENTS)}
            count += action["inc"]
            reply = await client.post("/step", json={"action": action}, headers={"x-session-id": f"s{number}"})
            check(reply.json()["observation"], count if server.service else action["inc"])

    table("Server", "µs of CPU for an HTTP step", "Keeps the episode")
    for name, start in KINDS.items():
        with start() as server:
            base = server.url + ("/envs/counter" if server.service else "")
            async with contextlib.AsyncExitStack() as stack:
                options = {"base_url": base, "trust_env": False, "verify": False, "timeout": 60}
                clients = [await stack.enter_async_context(httpx.AsyncClient(**options)) for _ in range(sessions)]
                for number, client in enumerate(clients):
                    await client.post("/reset", headers={"x-session-id": f"s{number}"})
                before = server.cpu_s()
                await asyncio.gather(*(play_over(client, server, number) for number, client in enumerate(clients)))
                cost = (server.cpu_s() - before) / steps / sessions * 1e6
            row(name, f"{cost:.0f}", "yes" if server.service else "no")


async def depth() -> None:
    """Compare a step's CPU time early and late in an episode. The two kinds of episode take turns on one server."""
    with servers.envhost() as server:
        old = Batches(server)
        await old.open()
        await old.run(64 * 10_000)
        costs: dict[str, list[float]] = {"10": [], "10,000": []}
        for _ in range(9):
            young = Batches(server)
            await young.open()
            await young.run(64 * 8)
            costs["10"].append(await cpu_per_step(young, 64 * 400))
            costs["10,000"].append(await cpu_per_step(old, 64 * 400))
    table("From step", "µs of CPU a step")
    for name, cost in costs.items():
        row(name, f"{statistics.median(cost):.1f}")


async def soak(minutes: int = 10) -> None:
    """Play episodes of 20 steps over 64 sockets at full speed, and print the throughput and memory each minute."""
    table("Minute", "Steps a second", "MiB, all processes", "Episodes waiting for the archive")
    with servers.envhost() as server:
        driver = Sockets(server, reset_every=20)
        await driver.open()
        for minute in range(1, minutes + 1):
            began, steps = time.perf_counter(), 0
            while time.perf_counter() - began < 60:
                steps += await driver.run(6400)
            row(
                minute,
                f"{steps / (time.perf_counter() - began):,.0f}",
                f"{server.memory() / 2**20:.0f}",
                server.backlog(),
            )


PARTS = {part.__name__: part for part in (latency, memory, http, depth, soak)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(servers.machine())
    for name in parser.parse_args().parts or PARTS:
        uvloop.run(PARTS[name]())


if __name__ == "__main__":
    main()
