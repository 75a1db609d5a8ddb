"""Makes and records the calls of a reset or a step, for the replica that runs it."""

from envhost.calls.hosts import LiveCalls
from envhost.calls.messages import AskModel, CallRequest, KeepResult
from envhost.errors import EnvhostError
from envhost.wire import CallRecord
from envhost_gateway.episodes.core import Core
from envhost_store.journal.pending_calls import PendingResults


class StepCalls:
    """The `CallHost` of one run of a reset or a step."""

    def __init__(self, core: Core, env: str, results: PendingResults) -> None:
        self._core = core
        self._env = env
        self._results = results
        self._live = LiveCalls(self._ask_model, self._results)

    async def __call__(self, request: CallRequest) -> CallRecord | None:
        record = await self._live(request)
        if isinstance(request, KeepResult):
            self._core.meters[self._env].called(request.record)
        return record

    async def _ask_model(self, request: AskModel) -> CallRecord:
        meter = self._core.meters[self._env]
        try:
            record = await self._core.models.ask(self._env, request)
        except BaseException:
            meter.calls_of(request.key.kind, request.key.name).failed += 1
            raise
        meter.called(record)
        return record

    def end(self, error: EnvhostError | None = None) -> None:
        """Call this once the step is committed, refused or failed.

        Only an outage keeps the results. After any other failure, one senseless reply might fail every retry.
        """
        self._live.stop()
        if self._live.has_calls and not (error and error.code == "unavailable"):
            self._results.drop()
