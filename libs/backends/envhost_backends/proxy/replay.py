"""Plays an episode's actions into a new upstream socket, and compares each outcome with the stored one."""

from typing import Any

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy.outcomes import reset_data, turn_of
from envhost_backends.proxy.registry import Registration
from envhost_backends.proxy.slots import SlotAllocator
from envhost_backends.proxy.upstream import Upstream
from envhost_store.records import Episode
from envhost_store.replays import Differences, differences, refusal


class Diverged(Exception):
    """The server's replay of an episode differed from the stored one."""

    def __init__(self, step: int, parts: Differences) -> None:
        super().__init__(f"a replay on the server differed at step {step}, in its {' and '.join(parts)}")
        self.details: dict[str, Any] = {"same": False, "step": step, "differences": parts}


async def replay(slots: SlotAllocator, registration: Registration, episode: Episode) -> Upstream:
    """Return a new socket at the episode's last step. An outage or a timeout is never reported as `Diverged`."""
    header, first = episode.header, episode.steps[0].turn
    upstream, data = await slots.begin(registration, reset_data(header.spec, first.state))
    try:
        _compare(registration, 0, first, turn_of(data, first.state, None))
        for number, step in enumerate(episode.steps[1:], 1):
            try:
                data = await upstream.ask("step", step.action)
            except EnvhostError as error:
                if error.code == "environment_timeout":
                    raise
                raise Diverged(number, refusal(error.message)) from None
            _compare(registration, number, step.turn, turn_of(data, first.state, step.action))
    except BaseException:
        await upstream.close()
        raise
    return upstream


def _compare(registration: Registration, number: int, stored: wire.Turn, replayed: wire.Turn) -> None:
    if parts := differences(stored, replayed, registration.source.ignore):
        raise Diverged(number, parts)
