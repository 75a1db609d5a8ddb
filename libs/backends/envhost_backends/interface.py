"""A backend runs the requests of one version of one environment. The episode operations know no more of it."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from envhost import wire
from envhost.calls.messages import CallHost
from envhost.description import Description
from envhost.errors import STATUS, EnvhostError
from envhost_store.records import Episode, Header


@dataclass(frozen=True)
class Capabilities:
    stateless: bool
    """Whether a request's answer depends on nothing else, so that running a needless one harms no episode."""
    declares_options: bool
    """Whether the description names every option. If not, whatever a reset holds is passed on."""


@dataclass(slots=True, eq=False)
class Call:
    """A request, whom it is for, and what to do with its answer."""

    request: wire.Request
    owner: str
    header: Header | None
    """The episode that the request is about, if any."""
    on_answer: Callable[[wire.Answer], None]
    """Called exactly once, with the kind of answer that the request names or a `Failure`. It must not raise."""
    isolated: bool = False
    """Whether it may take long or disturb its process, and so must keep out of the way of steps."""
    reservation: str = ""
    """Isolated calls with the same reservation run in a new process, which runs no other call."""
    deadline_s: float | None = None
    """By default, the deadline of a step."""
    calls: CallHost | None = None
    """Answers the recorded calls of a reset or a step, if its environment makes any."""
    with_spec: bool = False
    resends: int = 0
    answered_by: Description | None = None
    """Set by a backend whose servers may differ in their code, or which may pass the call to a later version."""


class Backend(ABC):
    """Implement `replicas`, `submit` and `replay`, and whichever other methods' defaults do not fit."""

    description: Description
    capabilities: Capabilities

    @property
    @abstractmethod
    def replicas(self) -> int:
        """How many servers answer now."""

    @abstractmethod
    def submit(self, call: Call) -> None:
        """Begin a call. Its `on_answer` is called later, never from within this method."""

    def cancel(self, call: Call) -> None:  # noqa: B027
        """Nobody waits for this call any more. It is an isolated one, or the backend is not stateless."""

    def draw_seed(self, previous: Header | None) -> int:
        """The seed of an episode whose reset names none. `previous` is its session's last episode."""
        return secrets.randbits(53)

    def complete(self, header: Header, previous: Header | None) -> Header:
        """A new episode's header, with whatever else this backend needs to repeat the episode."""
        return header

    def vouches_for_forks(self) -> bool:
        """Whether a fork is known to be the same game as its parent. Raises `conflict` if it is known not to be."""
        return True

    async def task_route(self, route: str, query: dict[str, Any] | None) -> Any:
        """The answer to one of OpenEnv's routes for splits and tasks, or None if the description's tasks say it all."""
        return None

    @abstractmethod
    async def replay(self, episode: Episode) -> dict[str, Any]:
        """Play an episode again. `same` says whether every outcome was, and the rest says where one was not."""

    async def ask(self, request: wire.Request, owner: str, header: Header | None = None, **options: Any) -> Any:
        """Submit a `Call` and wait for it. A `Failure` is raised as `EnvhostError`, and `Data` is decoded."""
        return (await self.ask_and_identify(request, owner, header, **options))[0]

    async def ask_and_identify(
        self, request: wire.Request, owner: str, header: Header | None = None, **options: Any
    ) -> tuple[Any, Description]:
        """As `ask`, with the description of the server that answered."""
        future: asyncio.Future[wire.Answer] = asyncio.get_running_loop().create_future()

        def on_answer(answer: wire.Answer) -> None:
            if not future.cancelled():
                future.set_result(answer)

        self.submit(call := Call(request, owner, header, on_answer, **options))
        try:
            return result_of(await future), call.answered_by or self.description
        except asyncio.CancelledError:
            if call.isolated or not self.capabilities.stateless:
                self.cancel(call)
            raise


def result_of(answer: wire.Answer) -> Any:
    if isinstance(answer, wire.Failure):
        raise error_of(answer)
    try:
        return msgspec.json.decode(answer.value) if isinstance(answer, wire.Data) else answer
    except (ValueError, RecursionError):
        raise EnvhostError("environment_failed", "the environment's answer cannot be read") from None


class TracedError(EnvhostError):
    """A failure in an environment's code. Its traceback is kept for an admin, and is no part of the reply."""

    traceback = ""


def error_of(failure: wire.Failure) -> EnvhostError:
    code = failure.code if failure.code in STATUS or failure.code == "grading_failed" else "environment_failed"
    error = TracedError(code, failure.message, 1 if code == "unavailable" else None)
    error.traceback = failure.traceback
    return error
