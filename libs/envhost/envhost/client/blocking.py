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
    """Return a blocking version of a method of `self._async`, with the same signature and docstring."""

    @functools.wraps(method, assigned=("__name__", "__doc__"))
    def call(self: "Client | Session", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._background.run(method(self._async, *args, **kwargs))

    return call


class Client:
    """A blocking connection to a gateway. Threads may share it, but a forked process needs a new one.

    The client connects on first use. It retries a request if no reply arrives in time, if the gateway is down, or after
    a 429 or a 503. A retry never applies a step twice.

    Every method raises `EnvhostError` if the gateway refuses the request, or if the client gives up after `deadline`.

    Args:
        url: The gateway's address. The default is `ENVHOST_URL`, or else that of a local `envhost up`.
        api_key: The key. The default is the password in `url`, or else `ENVHOST_API_KEY`.
        timeout: How many seconds one attempt may wait for its reply. Keep it above your slowest reset.
        deadline: How many seconds to keep retrying a request.

    Attributes:
        url: The gateway's address, without any key.
        headers: The HTTP headers that carry the key, for requests that you make yourself.

    Raises:
        EnvhostError: The URL or the key is malformed.

    Example:
        ```python
        with Client() as client, client.create("cloudarena", task="easy", seed=7) as session:
            while not session.result.done:
                session.step({"action_type": "NOOP"})
            print(session.result.score)
        ```
    """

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
        """Disconnect from the gateway. Sessions stay open, and can be resumed until they expire."""
        self._background.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def create(self, env: str, *, session_id: str | None = None, **reset: Unpack[ResetArguments]) -> "Session":
        """Open a session, and start its first episode.

        Args:
            env: The name of a hosted environment.
            session_id: The id to give the session. By default, a random id is generated.
            **reset: `task`, `split`, `seed`, `options`, `labels` and `graders`, as for `Session.reset`.

        Returns:
            The session. Its `result` contains the first observation.
        """
        return Session(self, self._background.run(self._async.create(env, session_id=session_id, **reset)))

    def resume(self, session_id: str) -> "Session":
        """Attach to an open session, which any client with the same key may have created.

        Args:
            session_id: The session's id.

        Returns:
            The session, at its latest step.

        Raises:
            EnvhostError: With the code `not_found`, if the session is unknown, closed or expired.
        """
        return Session(self, self._background.run(self._async.resume(session_id)))

    def batch(self) -> "Batch":
        """Start a batch of session calls.

        Returns:
            A `Batch`. Use it in a `with` block, at the end of which its calls are sent together.
        """
        return Batch(self)

    def episodes(self, **wanted: Unpack[EpisodeFilter]) -> Iterator[EpisodeSummary]:
        """List the live and archived episodes that match a filter, fetching them a page at a time.

        Args:
            **wanted: The filters of `AsyncClient.episodes`, such as `env`, `labels` and `min_score`.

        Returns:
            An iterator over the episodes' summaries, newest first by default.
        """
        return self._each(self._async.episodes(**wanted))

    def sessions(
        self, *, env: str | None = None, labels: Mapping[str, str] | None = None, owner: str | None = None
    ) -> Iterator[SessionSummary]:
        """List this key's open sessions, whichever client created them.

        Args:
            env: Include only sessions whose current episode is of this environment.
            labels: Include only sessions whose current episode has all of these labels.
            owner: For an admin, the id of the key whose sessions to list. By default, an admin gets every key's.

        Returns:
            An iterator over the sessions' summaries, in no particular order.
        """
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
    """A handle on a hosted environment, which plays one episode at a time.

    Get a session from `Client.create` or `Client.resume`. Leaving its `with` block closes it. Every method that makes a
    request raises `EnvhostError` if that request fails.

    Args:
        client: The client that created the session.
        session: The asynchronous session that this one wraps.

    Example:
        ```python
        with client.create("cloudarena", task="easy") as session:
            result = session.step({"action_type": "NOOP"})
            print(result.reward, result.done)
        ```
    """

    def __init__(self, client: Client, session: AsyncSession) -> None:
        self._client = client
        self._background = client._background
        self._async = session

    @property
    def id(self) -> str:
        """The session's id, with which any client can resume it."""
        return self._async.id

    @property
    def result(self) -> Result:
        """The latest result that this object has received."""
        return self._async.result

    def openai_url(self, role: str) -> str:
        """Return the model proxy's base URL for this session. Calls to that URL are stored as the episode's traces.

        Args:
            role: The name of a model in `envhost.toml` that has `proxy = true`.

        Returns:
            A value for the `base_url` of an OpenAI client.
        """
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
        """Create new sessions that continue from a step of the current episode. This session is not changed.

        Args:
            step: The step to continue from, where 0 is the reset. The default is the step of `result`.
            count: The number of forks.
            labels: Labels to add to those that the forks inherit.

        Returns:
            The new sessions. Close each of them when you are done.

        Raises:
            EnvhostError: With the code `conflict`, if a third-party server's episode cannot be forked.
        """
        return [
            Session(self._client, each) for each in self._background.run(self._async.fork(step, count, labels=labels))
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Batch:
    """A group of session calls that are sent together when the `with` block ends.

    Each method returns a future. After the block, the future's `result()` returns that call's value or raises its
    error. A call that fails does not affect the others. If the block itself raises, nothing is sent.

    Every session must belong to the client that created the batch.

    Args:
        client: The client that sends the calls. `Client.batch` passes it for you.

    Example:
        ```python
        with client.batch() as batch:
            steps = [batch.step(session, action) for session in sessions]
        rewards = [future.result().reward for future in steps]
        ```
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._calls: list[tuple[Callable[[], Coroutine[Any, Any, Any]], Future[Any]]] = []

    def create(self, env: str, *, session_id: str | None = None, **reset: Unpack[ResetArguments]) -> Future[Session]:
        """Queue a call to `Client.create`.

        Args:
            env: The name of a hosted environment.
            session_id: The id to give the session. By default, a random id is generated.
            **reset: The arguments of `Session.reset`.

        Returns:
            A future for the new session.
        """

        async def call() -> Session:
            return Session(self._client, await self._client._async.create(env, session_id=session_id, **reset))

        return self._add(call)

    def step(self, session: Session, action: Action, *, trace: TraceSource | None = None) -> Future[Result]:
        """Queue a call to `Session.step`.

        Args:
            session: The session to step.
            action: The action.
            trace: What the model saw and said since the last step.

        Returns:
            A future for the step's result.
        """
        return self._add(lambda: self._own(session).step(action, trace=trace))

    def call(self, session: Session, output: ModelOutput, *, trace: TraceSource | None = None) -> Future[CallResult]:
        """Queue a call to `Session.call`.

        Args:
            session: The session in which to play.
            output: A model's tool call, its whole message, or the text of its reply.
            trace: What the model saw and said since the last step.

        Returns:
            A future for the steps taken and the messages for the model.
        """
        return self._add(lambda: self._own(session).call(output, trace=trace))

    def add_trace(self, session: Session, trace: TraceSource) -> Future[None]:
        """Queue a call to `Session.add_trace`.

        Args:
            session: The session whose episode gets the trace.
            trace: The trace, or a `Recorder`.

        Returns:
            A future that raises if the trace was not stored.
        """
        return self._add(lambda: self._own(session).add_trace(trace))

    def reset(self, session: Session, **reset: Unpack[ResetArguments]) -> Future[Result]:
        """Queue a call to `Session.reset`.

        Args:
            session: The session to reset.
            **reset: The arguments of `Session.reset`.

        Returns:
            A future for the reset's result.
        """
        return self._add(lambda: self._own(session).reset(**reset))

    def fork(
        self, session: Session, step: int | None = None, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> Future[list[Session]]:
        """Queue a call to `Session.fork`.

        Args:
            session: The session to fork.
            step: The step to continue from. The default is the latest.
            count: The number of forks.
            labels: Labels to add to those that the forks inherit.

        Returns:
            A future for the new sessions.
        """

        async def call() -> list[Session]:
            return [Session(self._client, each) for each in await self._own(session).fork(step, count, labels=labels)]

        return self._add(call)

    def forfeit(self, session: Session) -> Future[float]:
        """Queue a call to `Session.forfeit`.

        Args:
            session: The session to ask about.

        Returns:
            A future for the reward for giving up.
        """
        return self._add(lambda: self._own(session).forfeit())

    def close(self, session: Session, *, forfeit: str | None = None) -> Future[None]:
        """Queue a call to `Session.close`.

        Args:
            session: The session to close.
            forfeit: Why the agent gave up, if it did.

        Returns:
            A future that raises if the session was not closed.
        """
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
