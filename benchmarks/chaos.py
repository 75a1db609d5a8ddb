"""Plays 200 sessions while gateways, replicas, workers and Redis are killed, then audits every episode.

    python -m benchmarks.chaos [--steps 100000] [--kills 70] [--seed 0]

The seed fixes the victims and the step count at which each dies. The players do not use our client: they send every
message to either gateway, and after any failure send it again. The exit status is 1 if the audit finds a fault.
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter as Tally
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from envhost.local import make_setup
from envhost_store.journal import Journal
from envhost_store.settings import StoreSettings
from harness.chaos_stack import Stack
from harness.counter import Action, Counter

TABLES, SEATS = 20, 10
_GRADED_SHARE = 0.1
_DOUBLE_KILL_SHARE = 0.25
_STALLED_S = 300
_PASSING = ("unavailable", "environment_failed", "environment_timeout")

Json = dict[str, Any]


@dataclass
class Played:
    """An episode as its player was told it: the reset, then each step's action, observation and reward."""

    reset: Json
    steps: list[Json]
    done: bool = False


@dataclass
class Round:
    """What the players were told, and afterwards what the service had kept. Both are by episode id."""

    played: dict[str, Played] = field(default_factory=dict)
    kept: dict[str, Json] = field(default_factory=dict)
    kills: Tally[str] = field(default_factory=Tally)
    steps: int = 0
    resent: int = 0
    allowed_steps: int = 0
    is_over: bool = False


class Table:
    """Some sessions whose operations travel in one message."""

    def __init__(self, name: str, record: Round, gateways: list[tuple[str, int]]) -> None:
        self._record, self._gateways, self._rng = record, gateways, random.Random(name)
        self._episodes = dict.fromkeys((f"{name}-{seat}" for seat in range(SEATS)), "")
        self._sockets: dict[tuple[str, int], ClientConnection] = {}

    async def play(self) -> None:
        record = self._record
        while not record.is_over or not all(self._episodes.values()):
            if record.steps < record.allowed_steps:
                await self._send([op for each in self._episodes.items() for op in self._next(*each)])
            else:
                await asyncio.sleep(0.02)
        await self._send([{"op": "close", "session_id": each} for each in self._episodes])
        await asyncio.gather(*(each.close() for each in self._sockets.values()))

    def _next(self, session_id: str, episode_id: str) -> Iterator[Json]:
        """A reset, or up to four steps, none of them after the goal."""
        rng, played = self._rng, self._record.played.get(episode_id)
        if played and not played.done:
            left = played.reset["options"]["goal"] - played.steps[-1]["observation"]["count"]
            for number in range(len(played.steps), len(played.steps) + rng.choice((1, 1, 2, 4))):
                if left > 0:
                    step = {"action": {"inc": (inc := rng.randint(1, 99))}, "step": number, "episode_id": episode_id}
                    yield {"op": "step", "session_id": session_id, **step}
                    left -= inc
            return
        start = {"op": "reset", "request_id": episode_id} if played else {"op": "create", "env": "counter"}
        graders = ["replay"] if rng.random() < _GRADED_SHARE else []
        yield start | {"session_id": session_id, "options": {"goal": rng.randint(50, 3000)}, "graders": graders}

    async def _send(self, ops: list[Json]) -> None:
        while ops:
            again = []
            for op, result in zip(ops, await self._exchange(ops), strict=True):
                if any(each["session_id"] == op["session_id"] for each in again):
                    again.append(op)
                elif "error" not in result:
                    self._note(op, result)
                elif result["error"]["code"] in _PASSING:
                    again.append(op)
                else:
                    raise RuntimeError(f"{op} was refused: {result['error']}")
            self._record.resent += len(again)
            ops = again
            await asyncio.sleep(0.05 if again else 0)

    async def _exchange(self, ops: list[Json]) -> list[Json]:
        while True:
            address = self._rng.choice(self._gateways)
            try:
                if address not in self._sockets:
                    self._sockets[address] = await connect(f"ws://{address[0]}:{address[1]}/v1/ws", proxy=None)
                await self._sockets[address].send(json.dumps({"ops": ops}))
                results: list[Json] = json.loads(await self._sockets[address].recv())["results"]
                return results
            except (OSError, WebSocketException):
                if self._sockets.pop(address, None):
                    self._record.resent += len(ops)
                await asyncio.sleep(0.01)

    def _note(self, op: Json, result: Json) -> None:
        if op["op"] == "close":
            return
        episode_id = self._episodes[op["session_id"]] = result["episode_id"]
        played = self._record.played.setdefault(episode_id, Played(op, []))
        played.steps.append(_told(result | {"action": op.get("action")}))
        played.done = result["done"]
        self._record.steps += op["op"] == "step"


async def run_round(folder: Path, steps: int, kills: int, seed: int) -> Round:
    record, stack = Round(), Stack(folder)
    async with stack.running():
        async with asyncio.TaskGroup() as tasks:
            for number in range(TABLES):
                tasks.create_task(Table(f"{seed}-{number}", record, stack.gateways).play())
            await _kill_at_random(stack, record, -(-steps // kills), kills, random.Random(seed))
            record.is_over = True
        async with asyncio.timeout(_STALLED_S):
            for name in stack.parts:
                await stack.wait_for(name)
            record.kept = await _read_archive(folder, stack.gateways[0])
    return record


async def _kill_at_random(stack: Stack, record: Round, stretch: int, kills: int, rng: random.Random) -> None:
    """Play waits for the next victim to be up, and not for the last one, so outages overlap."""

    async def until(steps: float) -> None:
        while record.steps < steps:
            await asyncio.sleep(0.001)

    names, deck = list(stack.parts), list[str]()
    for _ in range(kills):
        deck = deck or rng.sample(names, len(names))
        victims = {deck.pop(), *([rng.choice(names)] if rng.random() < _DOUBLE_KILL_SHARE else [])}
        async with asyncio.timeout(_STALLED_S):
            for name in victims:
                await stack.wait_for(name)
            record.allowed_steps += stretch
            await until(record.allowed_steps - stretch * rng.uniform(0.3, 0.7))
            for name in victims:
                stack.kill(name)
                record.kills[name.split()[0]] += 1
            await until(record.allowed_steps)


async def _read_archive(folder: Path, gateway: tuple[str, int]) -> dict[str, Json]:
    """Every episode, once all have left Redis and no grade is pending."""
    journal = Journal(StoreSettings(data_dir=folder, redis_url=None, journal_url=None).journal, _STALLED_S)
    while await journal.count("episodes"):
        await asyncio.sleep(0.2)
    await journal.connection.close()
    kept: dict[str, Json] = {}
    async with httpx.AsyncClient(base_url=f"http://{gateway[0]}:{gateway[1]}", timeout=None, trust_env=False) as http:
        query = {"full": "true"}
        while query.get("cursor", "first"):
            page = (await http.get("/v1/episodes", params=query)).raise_for_status().json()
            if any(grade["status"] in ("queued", "running") for each in page["episodes"] for grade in each["grades"]):
                await asyncio.sleep(0.5)
                continue
            kept |= {each["episode_id"]: each for each in page["episodes"]}
            query["cursor"] = page["next_cursor"]
    return kept


def faults(record: Round) -> Iterator[str]:
    """Where the archive differs from what the players were told, or from a replay in this process."""
    for episode_id in record.kept.keys() - record.played.keys():
        yield f"{episode_id} is stored, and nobody was told of it"
    for episode_id, played in record.played.items():
        kept = record.kept.get(episode_id)
        if kept is None:
            yield f"{episode_id} is missing"
        elif (steps := list(map(_told, kept["steps"]))) != played.steps:
            yield f"{episode_id} has other steps than were acknowledged"
        elif steps != _replay(kept):
            yield f"{episode_id} differs from its replay"
        elif kept["status"] != ("finished" if played.done else "abandoned"):
            yield f"{episode_id} is {kept['status']}"
        elif played.done and [grade["value"] for grade in kept["grades"]] != [1] * len(played.reset["graders"]):
            yield f"{episode_id} has the grades {kept['grades']}"


def _told(step: Json) -> Json:
    return {name: step[name] for name in ("step", "action", "observation", "reward")}


def _replay(episode: Json) -> list[Json]:
    env = Counter()
    scenario = env.scenario(make_setup(env, seed=episode["seed"], options=episode["options"]))
    state, observation = env.reset(scenario)
    steps: list[Json] = [{"step": 0, "action": None, "observation": observation.model_dump(), "reward": None}]
    for action in (step["action"] for step in episode["steps"][1:]):
        state, outcome = env.step(scenario, state, Action.model_validate(action))
        shown = outcome.observation.model_dump()
        steps.append({"step": len(steps), "action": action, "observation": shown, "reward": outcome.reward})
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description="Play while parts are killed.")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=70, help="how often to kill; a quarter of the times, two parts")
    parser.add_argument("--seed", type=int, default=0)
    arguments, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="envhost-chaos-") as folder:
        record = asyncio.run(run_round(Path(folder), arguments.steps, arguments.kills, arguments.seed))
    found = list(faults(record))
    grades = sum(len(each["grades"]) for each in record.kept.values())
    print(f"{record.steps:,} steps in {len(record.played):,} episodes of {TABLES * SEATS} sessions; {grades} grades")
    print(f"{record.kills.total()} kills: {', '.join(f'{name} {n}' for name, n in sorted(record.kills.items()))}")
    print(f"{record.resent:,} operations sent again; {time.monotonic() - began:.0f} s")
    print(f"{len(found)} faults", *found[:20], sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
