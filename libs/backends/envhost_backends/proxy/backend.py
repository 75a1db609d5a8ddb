"""A foreign environment as a backend. It answers requests that need no upstream socket, and routes the rest."""

import asyncio
from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.views import Text
from envhost_backends.interface import Backend, Call, Capabilities, result_of
from envhost_backends.proxy.mailbox import ReplayRequest, Route, RoutedRequest, answer_of
from envhost_backends.proxy.registry import Registration
from envhost_store.journal import layout
from envhost_store.records import Episode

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
    capabilities = Capabilities(stateless=False, declares_options=False, seeds=2**31)  # NumPy refuses larger seeds.

    def __init__(self, registration: Registration, run: Route) -> None:
        self.description = Description.model_validate(registration.description)
        self.registration = registration
        self.is_up = True
        self._run = run
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def replicas(self) -> int:
        return int(self.is_up)

    def submit(self, call: Call) -> None:
        async def run() -> None:
            call.on_answer(await answer_of(self._answer(call)))

        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)

    async def replay(self, episode: Episode) -> dict[str, Any]:
        return dict(result_of(await self._route("", ReplayRequest(episode.header.episode_id))))

    async def _answer(self, call: Call) -> wire.Answer:
        if call.header and isinstance(call.request, wire.ResetRequest | wire.StepRequest | wire.ProgressRequest):
            return await self._route(layout.session_name(call.owner, call.header.session_id), call.request)
        return wire.Data(Raw(wire.encode(self._known(call.request))))

    async def _route(self, session: str, request: Any) -> wire.Answer:
        return await self._run(RoutedRequest(self.description.name, self.description.version, session, request))

    def _known(self, request: wire.Request) -> Any:
        match request:
            case wire.RenderRequest(form="text"):
                return [bytes(each).decode() for each in request.observations]
            case wire.RenderRequest(form="view"):
                texts = (msgspec.json.format(bytes(each)).decode() for each in request.observations)
                return [[Text(text=text, code=True).model_dump(mode="json")] for text in texts]
            case wire.AuditRequest():
                return _NO_GRADERS.get(request.report, self.registration.readme)
        raise EnvhostError("invalid", f"form: {self.description.name} is an OpenEnv server, which gives no features")
