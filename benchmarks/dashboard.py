"""Measures how fast the dashboard's pages load, and how much CPU time an open page adds to a step.

Run `python -m benchmarks.dashboard`.
"""

import argparse
import asyncio
import os
import statistics
import time

from playwright.async_api import Browser, Page, async_playwright

from benchmarks import servers
from benchmarks.archive import add_episodes
from benchmarks.drivers import Sockets
from envhost_store.settings import StoreSettings
from harness.calls import ok
from harness.service import Service
from harness.tools import system_program

LOADS = 3
ROUND_S = 5.0
NOTE_WHEN_READY = """window.readyAt = new Promise((resolve) => new MutationObserver(() => resolve(performance.now()))
    .observe(document, { subtree: true, attributeFilter: ["data-ready"] }))"""


def fill(service: Service, episodes: int, sessions: int) -> list[str]:
    """Store episodes, sessions, jobs and two runs, and return the pages to load."""
    http = service.http
    add_episodes(StoreSettings(data_dir=service.data_dir).database, 0, episodes)
    creates = [{"op": "create", "env": "counter"}] * sessions
    live = ok(http.post("/v1/batch", json={"ops": creates}))["results"][-1]["episode_id"]
    archived = [each["episode_id"] for each in ok(http.get("/v1/episodes?status=finished&limit=50"))["episodes"]]
    for episode_id in archived:
        ok(http.post(f"/v1/episodes/{episode_id}/grades", json={"grader": "replay"}), 202)
    points = [{"step": n, "values": dict.fromkeys(("reward", "safety", "kl", "entropy"), n % 17)} for n in range(5000)]
    for run_id in "ab":
        ok(http.put(f"/v1/runs/{run_id}", json={"kind": "grpo", "env": "counter"}))
        ok(http.post(f"/v1/runs/{run_id}/points", json={"points": points}))
    filters = ("", "?status=live", "?label=run=7", "?min_score=0.95&max_score=0.96")
    pages = [*(f"episodes{each}" for each in filters), f"episodes/{archived[0]}", f"episodes/{live}"]
    pages += ["stats?label=run=7", "sessions", "envs/counter"]
    return ["/", *(f"/ui/{each}" for each in (*pages, "playground", "jobs", "runs", "runs/a?against=b", "keys"))]


async def load(page: Page, url: str) -> float:
    """Return the milliseconds from the start of the navigation until the page has shown all its data."""
    await page.goto(url)
    ready_at: float = await asyncio.wait_for(page.evaluate("window.readyAt"), 60)
    if await page.locator("#page .heading").count() != 1 or await page.locator("#outage").is_visible():
        raise AssertionError(f"{url} shows: {await page.inner_text('main')}")
    return ready_at


async def new_page(browser: Browser) -> Page:
    page = await browser.new_page()
    await page.add_init_script(NOTE_WHEN_READY)
    return page


async def time_pages(browser: Browser, url: str, paths: list[str]) -> None:
    print(f"| Page | ms with an empty cache | ms after that, median of {LOADS} |\n|---|---|---|")
    for path in paths:
        page = await new_page(browser)
        first, *later = [await load(page, url + path) for _ in range(1 + LOADS)]
        await page.close()
        print(f"| `{path[:48]}` | {first:.0f} | {statistics.median(later):.0f} |")


async def cpu_per_step(driver: Sockets) -> float:
    """Return a step's CPU time in microseconds. The round lasts as long as the overview's longest polling interval."""
    before, until, steps = driver.server.cpu_s(), time.monotonic() + ROUND_S, 0
    while time.monotonic() < until:
        steps += await driver.run(1280)
    return (driver.server.cpu_s() - before) / steps * 1e6


async def idle_share(server: servers.Server) -> float:
    before = server.cpu_s()
    await asyncio.sleep(ROUND_S)
    return (server.cpu_s() - before) / ROUND_S


async def time_steps(browser: Browser, server: servers.Server, rounds: int) -> None:
    driver, page = Sockets(server), await new_page(browser)
    await driver.open()
    await driver.run(5000)
    costs: dict[bool, list[float]] = {False: [], True: []}
    idle = {}
    for number in range(rounds):
        for is_open in (False, True) if number % 2 else (True, False):
            await (load(page, server.url) if is_open else page.goto("about:blank"))
            costs[is_open].append(await cpu_per_step(driver))
            if number == 0:
                idle[is_open] = await idle_share(server)
    closed, opened = (statistics.median(costs[each]) for each in (False, True))
    added = sorted(with_it / without - 1 for with_it, without in zip(costs[True], costs[False], strict=True))
    print(f"\nThe counter's step on 64 sockets: {closed:.1f} µs of server CPU, and {opened:.1f} with the overview open")
    print(f"Added, median of {rounds} pairs: {statistics.median(added):+.1%} ({added[0]:+.1%} to {added[-1]:+.1%})")
    print(f"With no steps the service uses {idle[False]:.1%} of a core, and {idle[True]:.1%} with the overview open")


async def measure(server: servers.Server, paths: list[str], rounds: int) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=system_program("chromium-headless-shell"))
        await time_pages(browser, server.url, paths)
        await time_steps(browser, server, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=4)
    asked = parser.parse_args()
    with servers.envhost() as server:
        assert server.service
        paths = fill(server.service, asked.episodes, asked.sessions)
        print(f"{servers.machine()}, load {os.getloadavg()[0]:.1f}")
        print(f"{asked.episodes:,} archived episodes in SQLite, {asked.sessions:,} live sessions\n")
        asyncio.run(measure(server, paths, asked.rounds))


if __name__ == "__main__":
    main()
