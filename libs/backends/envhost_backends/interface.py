"""The interface of a backend, which runs the requests of one version of one environment.

The episode operations use backends only through this interface.
"""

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
    """Whether an answer depends only on its request, so that running an unnecessary request cannot harm an episode."""
    declares_options: bool
    """Whether the description lists every option. If it does not, all of a reset's options are passed through."""


@dataclass(slots=True, eq=False)
class Call:
    """A request, its owner, and the callback that receives its answer."""

    request: wire.Request
    owner: str
    header: Header | None
    """The header of the episode that the request belongs to, if any."""
    on_answer: Callable[[wire.Answer], None]
    """Called exactly once, with the request's own answer type or a `Failure`. It must not raise."""
    isolated: bool = False
    """Whether the call may be slow or disturb its process, and so must not share a process with steps."""
    reservation: str = ""
    """Isolated calls with the same reservation run in a new process, which runs no other call."""
    deadline_s: float | None = None
    """The call's time limit. The default is the step deadline."""
    calls: CallHost | None = None
    """Answers the recorded calls of a reset or a step, if its environment makes any."""
    with_spec: bool = False
    resends: int = 0
    answered_by: Description | None = None
    """Set by a backend whose servers may run different code, or which may forward the call to a later version."""


class Backend(ABC):
    """The base class of backends. Implement `replicas`, `submit` and `replay`, and override the rest as needed."""

    description: Description
    capabilities: Capabilities

    @property
    @abstractmethod
    def replicas(self) -> int:
        """The number of servers that are responding now."""

    @abstractmethod
    def submit(self, call: Call) -> None:
        """Start a call. Its `on_answer` is called later, never from within this method."""

    def cancel(self, call: Call) -> None:  # noqa: B027
        """Cancel a call whose caller has stopped waiting.

        This is only used for isolated calls and stateful backends.
        """

    def draw_seed(self, previous: Header | None) -> int:
        """Choose the seed for a reset that has none. `previous` is the header of the session's previous episode."""
        return secrets.randbits(53)

    def complete(self, header: Header, previous: Header | None) -> Header:
        """Return a new episode's header with any further fields that this backend needs to replay the episode."""
        return header

    def forks_are_verified(self) -> bool:
        """Return whether a fork is known to continue its parent's game. Raise `conflict` if it is known not to."""
        return True

    async def task_route(self, route: str, query: dict[str, Any] | None) -> Any:
        """Answer one of OpenEnv's routes for splits and tasks, or return None to use the description's tasks."""
        return None

    @abstractmethod
    async def replay(self, episode: Episode) -> dict[str, Any]:
        """Replay an episode. In the result, `same` is true if every outcome matched. Other keys describe a mismatch."""

    async def ask(self, request: wire.Request, owner: str, header: Header | None = None, **options: Any) -> Any:
        """Submit a `Call` and wait for it. A `Failure` is raised as `EnvhostError`, and `Data` is decoded."""
        return (await self.ask_and_identify(request, owner, header, **options))[0]

    async def ask_and_identify(
        self, request: wire.Request, owner: str, header: Header | None = None, **options: Any
    ) -> tuple[Any, Description]:
        """Like `ask`, but also return the description of the server that answered."""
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
    """A failure in an environment's code. Its traceback is stored for admins, and is not sent in the reply."""

    traceback = ""


def error_of(failure: wire.Failure) -> EnvhostError:
    code = failure.code if failure.code in STATUS or failure.code == "grading_failed" else "environment_failed"
    error = TracedError(code, failure.message, 1 if code == "unavailable" else None)
    error.traceback = failure.traceback
    return error
