"""Replays an episode's actions on a new upstream socket, and compares each outcome with the stored one."""

import asyncio
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy.outcomes import UNVERIFIED_REPLAY, new_state, reset_data, turn_of
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.resets import specs_of
from envhost_backends.proxy.slots import Opened, SlotAllocator
from envhost_backends.proxy.upstream import Upstream
from envhost_store.records import Episode, Resets
from envhost_store.replays import Differences, canonical, differences, refusal

_MAX_NAMED = 5
_PAUSE_S = 1.0


class Diverged(Exception):
    """The server's replay of an episode differed from the stored one."""

    def __init__(self, step: int, parts: Differences, fields: Sequence[str] = ()) -> None:
        named = f" ({', '.join(repr(each[:64]) for each in fields[:_MAX_NAMED])})" if fields else ""
        super().__init__(f"a replay on the server differed at step {step}, in its {' and '.join(parts)}{named}")
        self.details: dict[str, Any] = {"same": False, "step": step, "differences": parts}


class _Refused(Diverged):
    """The server answered a replayed step with an error."""


async def begin(
    slots: SlotAllocator, registration: Registration, earlier: Sequence[Resets], reset: dict[str, Any], may_queue: bool
) -> Opened:
    """Open a socket, send the earlier resets and then `reset`, and return the socket with the last reply."""
    resets = itertools.chain((reset_data(spec, new_state()) for spec in specs_of(earlier)), [reset])
    upstream, data = await slots.begin(registration, next(resets), may_queue)
    async with upstream.closed_on_error():
        for each in resets:
            data = await upstream.ask("reset", each)
    return upstream, data


async def replay(
    slots: SlotAllocator, registration: Registration, episode: Episode, may_queue: bool = True
) -> Upstream:
    """Return a new socket at the episode's last step. An outage or a timeout is never reported as `Diverged`.

    An error in a step may be transient, for example in a service that the server calls. The replay is therefore tried
    twice before such an error counts as a difference.
    """
    try:
        return await _replay_once(slots, registration, episode, may_queue)
    except _Refused:
        await asyncio.sleep(_PAUSE_S)
    return await _replay_once(slots, registration, episode, may_queue)


async def _replay_once(slots: SlotAllocator, registration: Registration, episode: Episode, may_queue: bool) -> Upstream:
    header, first, source = episode.header, episode.steps[0].turn, registration.source
    reset = reset_data(header.spec, first.state)
    upstream, data = await begin(slots, registration, header.earlier_resets or (), reset, may_queue)
    async with upstream.closed_on_error():
        _compare(registration, 0, first, turn := turn_of(source, data, first.state))
        for number, step in enumerate(episode.steps[1:], 1):
            try:
                data = await upstream.ask("step", step.action)
            except EnvhostError as error:
                if error.code == "environment_timeout":
                    raise
                raise _Refused(number, refusal(error.message)) from None
            _compare(registration, number, step.turn, turn := turn_of(source, data, turn.state, step.action, number))
    return upstream


def _compare(registration: Registration, number: int, stored: wire.Turn, replayed: wire.Turn) -> None:
    ignore = [*registration.source.ignore, UNVERIFIED_REPLAY]
    if parts := differences(stored, replayed, ignore):
        old, new = (
            [json.loads(canonical(part, ignore)) for part in (turn.observation, turn.metadata)]
            for turn in (stored, replayed)
        )
        raise Diverged(number, parts, list(dict.fromkeys(_unequal_fields(old, new))))


def _unequal_fields(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """Yield the names of the innermost fields that differ, in the form that the `ignore` setting accepts."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _unequal_fields(old.get(key), new.get(key), key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _unequal_fields(*pair, name)
    elif old != new:
        yield name
