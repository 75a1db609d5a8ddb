"""Makes the recorded calls, to models and sandboxes, that a replica requests during a reset or a step."""

from envhost.calls.hosts import LiveCalls
from envhost.calls.messages import AskModel, CallRequest, HostedCall, KeepResult
from envhost.errors import EnvhostError
from envhost.wire import CallRecord
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.expiry import KeepAlive
from envhost_store.journal.pending_calls import PendingResults


class StepCalls:
    """The `CallHost` for one attempt at a reset or a step. `snapshot` identifies the files that a step starts with."""

    def __init__(
        self, core: Core, env: str, session: str, results: PendingResults, snapshot: str | None = None
    ) -> None:
        self._core = core
        self._env = env
        self._session = session
        self._results = results
        self._snapshot = snapshot
        self._live = LiveCalls(self._make, self._results)
        self._keep_alive = KeepAlive(core.journal, session, core.session_idle_s)

    async def __call__(self, request: CallRequest) -> CallRecord | None:
        record = await self._live(request)
        if isinstance(request, KeepResult):
            self._core.meters[self._env].record_call(request.record)
        return record

    async def _make(self, request: HostedCall) -> CallRecord:
        meter = self._core.meters[self._env]
        keeping = self._keep_alive.start()
        try:
            if isinstance(request, AskModel):
                record = await self._core.models.ask(self._env, request)
            else:
                record = await self._core.sandboxes.use(self._env, self._session, self._snapshot, request)
        except BaseException:
            meter.calls_of(request.key.kind, request.key.name).failed += 1
            raise
        finally:
            keeping.cancel()
        meter.record_call(record)
        return record

    def end(self, error: EnvhostError | None = None) -> None:
        """Clean up after the step has been committed, has been refused or has failed.

        The stored results are kept only after an outage, so that a retry can reuse them. After any other failure they
        are dropped, because one unusable model response could otherwise make every retry fail.
        """
        self._live.stop()
        if self._live.has_calls and not (error and error.code == "unavailable"):
            self._results.drop()
