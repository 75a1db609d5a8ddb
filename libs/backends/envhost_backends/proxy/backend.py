"""The backend for a foreign environment. It answers requests that need no upstream socket, and routes the rest."""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from envhost import wire
from envhost.errors import EnvhostError
from envhost.third_party import SEED_BITS, tool_result_text
from envhost.tools.calling import is_mcp_server
from envhost.views import Text
from envhost_backends.interface import Backend, Call, Capabilities, result_of
from envhost_backends.proxy import resets
from envhost_backends.proxy.mailbox import ReplayRequest, Route, RoutedRequest, TasksRequest, answer_of
from envhost_backends.proxy.overrides import describe
from envhost_backends.proxy.registry import Registration
from envhost_store.journal import layout
from envhost_store.records import COMPACT_FORMAT, Episode, Header, Resets

_SEEDS = 1 << SEED_BITS
_NO_GRADERS = {
    "debug": {"build": {}, "graders": []},
    "diagnostics": {"total_tasks_expected": 0, "total_tasks_loaded": 0, "all_valid": True, "tasks": []},
    "validate-graders": {
        "all_graders_valid": False,
        "total_graders_tested": 0,
        "graders_passed": 0,
        "audit_results": [],
    },
}


class ProxyBackend(Backend):
    capabilities = Capabilities(stateless=False, declares_options=False)

    def __init__(self, registration: Registration, run: Route) -> None:
        self.description = describe(registration)
        self.registration = registration
        self.is_up = True
        self._run = run
        self._tasks: dict[Call, asyncio.Task[wire.Answer]] = {}

    def adopt(self, registration: Registration) -> bool:
        """Switch to an updated registration. Return False, and change nothing, if its token or version differs."""
        description = self.description if registration == self.registration else describe(registration)
        if (registration.token, description.version) != (self.registration.token, self.description.version):
            return False
        self.registration, self.description = registration, description
        return True

    @property
    def replicas(self) -> int:
        return int(self.is_up)

    def submit(self, call: Call) -> None:
        async def run() -> wire.Answer:
            return await answer_of(self._answer(call))

        self._tasks[call] = asyncio.create_task(run())
        self._tasks[call].add_done_callback(partial(self._settle, call))

    def cancel(self, call: Call) -> None:
        """Cancel a reset. Other requests run on, because cancelling one would close the episode's upstream socket."""
        if isinstance(call.request, wire.ResetRequest) and call in self._tasks:
            self._tasks[call].cancel()

    def draw_seed(self, previous: Header | None) -> int:
        """Use consecutive seeds if earlier resets must be recorded, because they are then stored as a single run."""
        return (previous.seed + 1 if previous and self._continues_from(previous) else secrets.randbits(53)) % _SEEDS

    def complete(self, header: Header, previous: Header | None) -> Header:
        if defaults := self.registration.source.options:
            own = msgspec.json.decode(header.options, type=dict[str, Raw])
            chosen = {"task", "task_id"} if header.task or own.keys() & {"task", "task_id"} else set()
            chosen |= {"split"} if header.split != "train" else set()
            defaults = {name: value for name, value in defaults.items() if name not in chosen}
            header = replace(header, options=Raw(wire.encode(defaults | own)))
        if previous and self._continues_from(previous) and (earlier := resets.up_to(previous)):
            header = replace(header, format=COMPACT_FORMAT, earlier_resets=earlier)
        return header

    def forks_are_verified(self) -> bool:
        registration, name = self.registration, self.registration.name
        if registration.replays == "different":
            raise EnvhostError(
                "conflict",
                f"{name} cannot be forked: it is not deterministic, so each fork would be another game. "
                "If only a field such as a timestamp differs, host it again with that field in `ignore`",
            )
        return registration.replays == "same" and registration.found != "different"

    async def task_route(self, route: str, query: dict[str, Any] | None) -> Any:
        return result_of(await self._route("", TasksRequest(route, query)))

    async def replay(self, episode: Episode) -> dict[str, Any]:
        return dict(result_of(await self._route("", ReplayRequest(episode.header.episode_id))))

    def _continues_from(self, previous: Header) -> bool:
        return self.registration.keeps_place and previous.env_version == self.description.version

    def _settle(self, call: Call, task: asyncio.Task[wire.Answer]) -> None:
        del self._tasks[call]
        call.on_answer(wire.Failure("unavailable", "the request was cancelled") if task.cancelled() else task.result())

    async def _answer(self, call: Call) -> wire.Answer:
        if call.header and isinstance(call.request, wire.ResetRequest | wire.StepRequest | wire.ProgressRequest):
            earlier = call.header.earlier_resets if isinstance(call.request, wire.ResetRequest) else ()
            return await self._route(
                layout.session_name(call.owner, call.header.session_id), call.request, earlier or ()
            )
        return wire.Data(Raw(wire.encode(self._answer_locally(call.request))))

    async def _route(self, session: str, request: Any, earlier_resets: Sequence[Resets] = ()) -> wire.Answer:
        description = self.description
        return await self._run(RoutedRequest(description.name, description.version, session, request, earlier_resets))

    def _tool_text(self, observation: Raw) -> str | None:
        if is_mcp_server(self.description):
            with contextlib.suppress(msgspec.DecodeError, RecursionError):  # A caller may send any JSON to be rendered.
                return tool_result_text(msgspec.json.decode(observation, type=dict[str, Any]))
        return None

    def _answer_locally(self, request: wire.Request) -> Any:
        match request:
            case wire.RenderRequest(form="text"):
                return [self._tool_text(each) or bytes(each).decode() for each in request.observations]
            case wire.RenderRequest(form="view"):
                texts = (
                    self._tool_text(each) or msgspec.json.format(bytes(each)).decode() for each in request.observations
                )
                return [[Text(text=text, code=True).model_dump(mode="json")] for text in texts]
            case wire.AuditRequest():
                return _NO_GRADERS.get(request.report, self.registration.readme)
        raise EnvhostError("invalid", f"form: {self.description.name} is an OpenEnv server, which gives no features")
