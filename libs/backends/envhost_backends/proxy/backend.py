"""A foreign environment as a pool. What needs no upstream socket is answered here, and the rest is an errand."""

from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.views import Text
from envhost_backends.proxy.mailbox import Errand, Replay, Run, answer_of
from envhost_backends.proxy.registry import Registration
from envhost_backends.replicas.link import Call
from envhost_backends.replicas.pool import Pool, error_of
from envhost_store.journal import layout
from envhost_store.records import Header

FOREIGN_SEEDS = 2**31
"""A seed that is drawn for a foreign server is below this, because NumPy and others refuse large ones."""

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


class ForeignPool(Pool):
    links: list[Any]
    """It has one item while the server is believed to answer."""

    def __init__(self, registration: Registration, run: Run) -> None:
        super().__init__(Description.model_validate(registration.description), deadline_s=0, outage_s=0)
        self.registration = registration
        self.links = [registration.token]
        self._run = run

    def submit(self, call: Call) -> None:
        """Only steps are submitted, and each has its session's cursor."""
        header: Header = call.cursor.header  # type: ignore[attr-defined]
        assert isinstance(call.request, wire.Step)
        errand = self._errand(layout.session_name(header.owner, header.session_id), call.request)
        self._spawn(call, answer_of(self._run(errand)))

    async def ask(self, request: wire.Request, spec: bytes = b"", affinity: int = 0, session: str = "") -> wire.Answer:
        if isinstance(request, wire.Reset | wire.Progress):
            return await self._ask(self._errand(session, request))
        return wire.Data(Raw(wire.encode(self._known(request))))

    async def ask_alone(self, request: wire.Request, spec: bytes = b"", deadline_s: float | None = None) -> wire.Answer:
        return await self.ask(request)

    async def replay(self, episode_id: str) -> dict[str, Any]:
        """Play an episode again: `same` says whether every outcome was."""
        answer = await self._ask(self._errand("", Replay(episode_id)))
        assert isinstance(answer, wire.Data)
        return msgspec.json.decode(answer.value, type=dict[str, Any])

    def _errand(self, session: str, request: wire.Reset | wire.Step | wire.Progress | Replay) -> Errand:
        return Errand(self.description.name, self.description.version, session, request)

    async def _ask(self, errand: Errand) -> wire.Answer:
        answer = await self._run(errand)
        if isinstance(answer, wire.Failure):
            raise error_of(answer)
        return answer

    def _known(self, request: wire.Request) -> Any:
        match request:
            case wire.Render(form="text"):
                return [bytes(each).decode() for each in request.observations]
            case wire.Render(form="view"):
                texts = (msgspec.json.format(bytes(each)).decode() for each in request.observations)
                return [[Text(text=text, code=True).model_dump(mode="json")] for text in texts]
            case wire.Audit():
                return _NO_GRADERS.get(request.report, self.registration.readme)
        raise EnvhostError("invalid", f"form: {self.description.name} is an OpenEnv server, which gives no features")
