"""The chaos round: 200 sessions play while gateways, replicas, workers and Redis are killed.

The seed fixes the victims and the step count at which each dies. The players do not use our client: they send every
message to either gateway, and after any failure send it again. `chaos_audit.py` judges the round's record.
"""

import asyncio
import itertools
import json
import random
from collections import Counter as Tally
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from envhost_store.journal import Journal
from envhost_store.settings import StoreSettings
from harness.chaos_stack import Reach, Stack
from harness.waiting import count_runs

TABLES, SEATS = 20, 10
_GRADED_SHARE = 0.1
_DOUBLE_KILL_SHARE = 0.25
_WAIT_EVERY, _WAIT_S = 40, (0.01, 0.3)
_LONG_WAIT_EVERY, _LONG_WAIT_S = 1000, (1.1, 1.6)
_STALLED_S = 300
_NOTE = random.Random(0).randbytes(16_000).hex()
"""The first session of about every fourth table sends it with each action, so that its steps are stored as deltas."""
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
    replica_kills: Tally[Reach] = field(default_factory=Tally)
    kills_during_waits: int = 0
    runs: Tally[str] = field(default_factory=Tally)
    """How many times each waiting step started to run, by its tag. A `replay` grade runs its episode's steps again."""
    steps: int = 0
    planned_steps: int = 0
    waiting_messages: int = 0
    """How many messages with a waiting step are unanswered now."""
    resent: int = 0
    allowed_steps: int = 0
    is_over: bool = False

    def waits(self) -> list[Json]:
        """The actions of the waiting steps that were acknowledged."""
        actions = (step["action"] for played in self.played.values() for step in played.steps[1:])
        return [action for action in actions if "wait_s" in action]


class Table:
    """Some sessions whose operations travel in one message."""

    def __init__(self, name: str, record: Round, gateways: list[tuple[str, int]], run_log: Path) -> None:
        self._run_log = run_log
        self._record, self._gateways, self._rng = record, gateways, random.Random(name)
        self._episodes = dict.fromkeys((f"{name}-{seat}" for seat in range(SEATS)), "")
        self._sockets: dict[tuple[str, int], ClientConnection] = {}
        self._verbose = f"{name}-0" if self._rng.random() < 0.25 else None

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
                    action = self._action() | ({"note": _NOTE} if session_id == self._verbose else {})
                    step = {"action": action, "step": number, "episode_id": episode_id}
                    yield {"op": "step", "session_id": session_id, **step}
                    left -= action["inc"]
            return
        start = {"op": "reset", "request_id": episode_id} if played else {"op": "create", "env": "waiting"}
        graders = ["replay"] if rng.random() < _GRADED_SHARE else []
        options = {"goal": rng.randint(50, 3000), "run_log": str(self._run_log)}
        yield start | {"session_id": session_id, "options": options, "graders": graders}

    def _action(self) -> Json:
        """Waiting steps come at fixed intervals, so that even a short round has some of both lengths."""
        self._record.planned_steps += 1
        number, action = self._record.planned_steps, {"inc": self._rng.randint(1, 99)}
        if number % _WAIT_EVERY:
            return action
        wait_s = self._rng.uniform(*(_WAIT_S if number % _LONG_WAIT_EVERY else _LONG_WAIT_S))
        return action | {"wait_s": round(wait_s, 3), "tag": str(number)}

    async def _send(self, ops: list[Json]) -> None:
        while ops:
            again = []
            waits = any("wait_s" in op.get("action", ()) for op in ops)
            self._record.waiting_messages += waits
            results = await self._exchange(ops)
            self._record.waiting_messages -= waits
            for op, result in zip(ops, results, strict=True):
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
        played.steps.append(told(result | {"action": op.get("action")}))
        played.done = result["done"]
        self._record.steps += op["op"] == "step"


async def run_round(folder: Path, steps: int, kills: int, seed: int) -> Round:
    record, stack, run_log = Round(), Stack(folder), folder / "runs.log"
    run_log.touch()
    async with stack.running():
        async with asyncio.TaskGroup() as tasks:
            for number in range(TABLES):
                tasks.create_task(Table(f"{seed}-{number}", record, stack.gateways, run_log).play())
            await _kill_at_random(stack, record, -(-steps // kills), kills, random.Random(seed))
            record.is_over = True
        async with asyncio.timeout(_STALLED_S):
            for name in stack.parts:
                await stack.wait_for(name)
            record.kept = await _read_archive(folder, stack.gateways[0])
    record.runs = count_runs(run_log)
    return record


async def _kill_at_random(stack: Stack, record: Round, stretch: int, kills: int, rng: random.Random) -> None:
    """Play waits for the next victim to be up, and not for the last one, so outages overlap."""

    async def until(steps: float) -> None:
        while record.steps < steps:
            await asyncio.sleep(0.001)

    # One replica is in the deck twice, so that a pass through the deck kills replicas in all three ways.
    names, deck, reaches = [*stack.parts, "replica 1"], list[str](), itertools.cycle(Reach)
    for _ in range(kills):
        deck = deck or rng.sample(names, len(names))
        victims = sorted({deck.pop(), *([rng.choice(names)] if rng.random() < _DOUBLE_KILL_SHARE else [])})
        async with asyncio.timeout(_STALLED_S):
            for name in victims:
                await stack.wait_for(name)
            record.allowed_steps += stretch
            await until(record.allowed_steps - stretch * rng.uniform(0.3, 0.7))
            for name in victims:
                kind = name.split()[0]
                reach = next(reaches) if kind == "replica" else Reach.GROUP
                await stack.kill(name, reach)
                record.kills[kind] += 1
                record.kills_during_waits += record.waiting_messages > 0
                if kind == "replica":
                    record.replica_kills[reach] += 1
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


def told(step: Json) -> Json:
    """The fields of a step that a reply and the archive must agree on."""
    return {name: step[name] for name in ("step", "action", "observation", "reward")}
