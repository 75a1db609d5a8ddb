"""The blocking client. It adds no behaviour: each call runs the asynchronous client's method on a background thread."""

import functools
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from envhost.client.asynchronous import DEADLINE_S, TIMEOUT_S, AsyncClient
from envhost.client.background import BackgroundLoop
from envhost.client.records import (
    Action,
    EpisodeFilter,
    EpisodeSummary,
    ResetArguments,
    Result,
    SessionSummary,
    TraceSource,
)
from envhost.client.session import AsyncSession
from envhost.client.tools import CallResult, ModelOutput
from envhost.errors import EnvhostError

T = TypeVar("T")
P = ParamSpec("P")


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """The blocking form of a method of `self._async`, with its signature and docstring."""

    @functools.wraps(method, assigned=("__name__", "__doc__"))
    def call(self: "Client | Session", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._background.run(method(self._async, *args, **kwargs))

    return call


class Client:
    """A connection to a gateway, which threads may share. Its arguments and errors are those of `AsyncClient`."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = TIMEOUT_S,
        deadline: float = DEADLINE_S,
    ) -> None:
        self._async = AsyncClient(url, api_key, timeout=timeout, deadline=deadline)
        self._background = BackgroundLoop(self._async.close)
        self.url = self._async.url
        self.headers = self._async.headers
        weakref.finalize(self, self._background.stop).atexit = False

    def close(self) -> None:
        """Disconnect. Sessions stay, and can be resumed until they expire."""
        self._background.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def create(self, env: str, *, session_id: str | None = None, **reset: Unpack[ResetArguments]) -> "Session":
        """A new session, with its first episode begun."""
        return Session(self, self._background.run(self._async.create(env, session_id=session_id, **reset)))

    def resume(self, session_id: str) -> "Session":
        """A session that any client created, at its latest step."""
        return Session(self, self._background.run(self._async.resume(session_id)))

    def batch(self) -> "Batch":
        """Gather session calls in a `with` block, and send them together at its end."""
        return Batch(self)

    def episodes(self, **wanted: Unpack[EpisodeFilter]) -> Iterator[EpisodeSummary]:
        """The episodes that match, newest first, fetched a page at a time."""
        return self._each(self._async.episodes(**wanted))

    def sessions(
        self, *, env: str | None = None, labels: Mapping[str, str] | None = None, owner: str | None = None
    ) -> Iterator[SessionSummary]:
        """This key's open sessions, whichever client created them. The filters are those of `AsyncClient.sessions`."""
        return self._each(self._async.sessions(env=env, labels=labels, owner=owner))

    def _each(self, found: AsyncIterator[T]) -> Iterator[T]:
        async def following() -> T | None:
            return await anext(found, None)

        while item := self._background.run(following()):
            yield item

    close_sessions = _blocking(AsyncClient.close_sessions)
    close_session = _blocking(AsyncClient.close_session)
    envs = _blocking(AsyncClient.envs)
    env = _blocking(AsyncClient.env)
    render = _blocking(AsyncClient.render)
    episode = _blocking(AsyncClient.episode)
    failures = _blocking(AsyncClient.failures)
    request_grade = _blocking(AsyncClient.request_grade)
    job = _blocking(AsyncClient.job)
    grade = _blocking(AsyncClient.grade)
    wait_for_grade = _blocking(AsyncClient.wait_for_grade)
    save_run = _blocking(AsyncClient.save_run)
    add_points = _blocking(AsyncClient.add_points)
    run = _blocking(AsyncClient.run)
    runs = _blocking(AsyncClient.runs)


class Session:
    """Get one from `Client.create` or `resume`. Leaving its `with` block closes it."""

    def __init__(self, client: Client, session: AsyncSession) -> None:
        self._client = client
        self._background = client._background
        self._async = session

    @property
    def id(self) -> str:
        return self._async.id

    @property
    def result(self) -> Result:
        """The latest result that this object has seen."""
        return self._async.result

    def openai_url(self, role: str) -> str:
        """The base URL at which an OpenAI client reaches that role's model, and has its calls kept in this session."""
        return self._async.openai_url(role)

    step = _blocking(AsyncSession.step)
    call = _blocking(AsyncSession.call)
    add_trace = _blocking(AsyncSession.add_trace)
    reset = _blocking(AsyncSession.reset)
    forfeit = _blocking(AsyncSession.forfeit)
    refresh = _blocking(AsyncSession.refresh)
    close = _blocking(AsyncSession.close)

    def fork(
        self, step: int | None = None, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> list["Session"]:
        """New sessions that go on from `step` of this episode (default: that of `result`), with `labels` added."""
        return [
            Session(self._client, each) for each in self._background.run(self._async.fork(step, count, labels=labels))
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Batch:
    """Session calls that are sent together when the `with` block ends.

    Each method returns a future. After the block, its `result()` gives that call's value or raises its error.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._calls: list[tuple[Callable[[], Coroutine[Any, Any, Any]], Future[Any]]] = []

    def create(self, env: str, *, session_id: str | None = None, **reset: Unpack[ResetArguments]) -> Future[Session]:
        async def call() -> Session:
            return Session(self._client, await self._client._async.create(env, session_id=session_id, **reset))

        return self._add(call)

    def step(self, session: Session, action: Action, *, trace: TraceSource | None = None) -> Future[Result]:
        return self._add(lambda: self._own(session).step(action, trace=trace))

    def call(self, session: Session, output: ModelOutput, *, trace: TraceSource | None = None) -> Future[CallResult]:
        return self._add(lambda: self._own(session).call(output, trace=trace))

    def add_trace(self, session: Session, trace: TraceSource) -> Future[None]:
        return self._add(lambda: self._own(session).add_trace(trace))

    def reset(self, session: Session, **reset: Unpack[ResetArguments]) -> Future[Result]:
        return self._add(lambda: self._own(session).reset(**reset))

    def fork(
        self, session: Session, step: int | None = None, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> Future[list[Session]]:
        async def call() -> list[Session]:
            return [Session(self._client, each) for each in await self._own(session).fork(step, count, labels=labels)]

        return self._add(call)

    def forfeit(self, session: Session) -> Future[float]:
        return self._add(lambda: self._own(session).forfeit())

    def close(self, session: Session, *, forfeit: str | None = None) -> Future[None]:
        return self._add(lambda: self._own(session).close(forfeit=forfeit))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        calls, self._calls = self._calls, []
        try:
            if kind is None:
                values = self._client._background.run(self._client._async.batch(call() for call, _ in calls))
                for (_, future), value in zip(calls, values, strict=True):
                    (future.set_exception if isinstance(value, EnvhostError) else future.set_result)(value)
        finally:
            for _, future in calls:
                future.cancel()

    def _own(self, session: Session) -> AsyncSession:
        if session._client is not self._client:
            raise ValueError(f"session {session.id} belongs to another Client; `resume` it with this one")
        return session._async

    def _add(self, call: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        future: Future[T] = _BatchFuture()
        self._calls.append((call, future))
        return future


class _BatchFuture(Future[T]):
    """A future that raises if it is read inside the batch's block, where waiting would never end."""

    def result(self, timeout: float | None = None) -> T:
        self._require_sent()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._require_sent()
        return super().exception(timeout)

    def _require_sent(self) -> None:
        if not self.done():
            raise RuntimeError("a batch is sent when its `with` block ends; read its results after that")
