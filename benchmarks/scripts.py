"""Plays episodes in this process first, so that a server can be sent the same messages and every reply checked."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel
from websockets.asyncio.client import ClientConnection

from benchmarks.drivers import ask
from envhost.environment import AnyEnvironment
from envhost.local import make_setup


@dataclass(frozen=True)
class Exchange:
    """A message on an OpenEnv socket, and the reply that it must get."""

    kind: str
    data: dict
    observation: dict
    reward: float | None = None
    done: bool = False


@dataclass
class Script:
    """An episode's messages. `own_cpu_s` is the CPU time of `scenario`, `reset` and `step` alone."""

    exchanges: list[Exchange]
    own_cpu_s: float


def write_script(env: AnyEnvironment, task: str, seed: int, *, steps: bool = True, **options: object) -> Script:
    """Record a reset and, if `steps` is true, the oracle's steps to the end of the episode.

    The first play of the seed is the one that is timed, so that the scenario is not in any cache yet.
    """
    setup, began = make_setup(env, task, seed=seed, options=options), time.process_time()
    scenario = env.scenario(setup)
    state, observation = env.reset(scenario)
    own_cpu_s = time.process_time() - began
    exchanges = [Exchange("reset", {"task": task, "seed": seed, **options}, _as_json(observation))]
    oracle = env.oracle()
    while steps and not exchanges[-1].done:
        action, began = oracle(observation), time.process_time()
        state, outcome = env.step(scenario, state, action)
        own_cpu_s += time.process_time() - began
        observation = outcome.observation
        sent = action.model_dump(mode="json", by_alias=True, exclude_unset=True)
        exchanges.append(Exchange("step", sent, _as_json(observation), outcome.reward, outcome.done))
    return Script(exchanges, own_cpu_s)


async def play_scripts(sockets: Sequence[ClientConnection], scripts: Sequence[Script]) -> int:
    """Play each script once, on the first socket that is free, and return how many there were."""
    remaining = iter(scripts)

    async def play_on(socket: ClientConnection) -> None:
        for script in remaining:
            for exchange in script.exchanges:
                reply = await ask(socket, exchange.kind, exchange.data)
                reply["observation"].pop("metadata", None)  # The metadata differs between the servers.
                expected = exchange.observation, exchange.reward, exchange.done
                if (reply["observation"], reply["reward"], reply["done"]) != expected:
                    raise AssertionError(f"expected {exchange}, got {reply}")

    await asyncio.gather(*map(play_on, sockets))
    return len(scripts)


def _as_json(observation: BaseModel) -> dict:
    return observation.model_dump(mode="json", by_alias=True)
