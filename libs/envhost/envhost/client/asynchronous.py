"""The asynchronous client, with a method for each of the gateway's main routes."""

import asyncio
import json
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar, Unpack

from envhost.client.address import find_address
from envhost.client.channel import MAX_OPS
from envhost.client.records import (
    Episode,
    EpisodeFilter,
    EpisodeSummary,
    FailedStep,
    Grade,
    HostedEnvironment,
    Point,
    ResetArguments,
    Result,
    Run,
    SessionSummary,
)
from envhost.client.session import AsyncSession
from envhost.client.tools import Catalog
from envhost.client.transport import Transport, route
from envhost.client.wire import encode, without_none
from envhost.errors import EnvhostError
from envhost.runs.secrets import without_secrets

T = TypeVar("T")
TIMEOUT_S = 60.0
DEADLINE_S = 300.0

log = logging.getLogger("envhost.client")


class AsyncClient:
    """An asynchronous connection to a gateway. Use it from one event loop only.

    The client connects on first use. Session calls that are made in the same iteration of the event loop are sent in
    one message. The client retries a request if no reply arrives in time, if the gateway is down, or after a 429 or a
    503. A retry never applies a step twice.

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
        async with AsyncClient() as client, await client.create("cloudarena", task="easy") as session:
            while not session.result.done:
                await session.step({"action_type": "NOOP"})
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
        address = find_address(url, api_key)
        self.url = address.url
        self.headers = address.headers
        self._transport = Transport(address, timeout, deadline)
        self._catalog = Catalog(self._transport)
        self._foreign: set[str] = set()
        self._saved_runs: dict[str, Any] = {}
        """The latest record of each run that is still running, in case the run has to be recorded again."""

    async def close(self) -> None:
        """Disconnect from the gateway. Sessions stay open, and can be resumed until they expire."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def create(self, env: str, *, session_id: str | None = None, **reset: Unpack[ResetArguments]) -> AsyncSession:
        """Open a session, and start its first episode.

        Args:
            env: The name of a hosted environment.
            session_id: The id to give the session. By default, a random id is generated.
            **reset: `task`, `split`, `seed`, `options`, `labels` and `graders`, as for `AsyncSession.reset`.

        Returns:
            The session. Its `result` contains the first observation.
        """
        fields, is_foreign = without_none(env=env, **reset), env in self._foreign
        reply = await self._transport.operate("create", session_id or uuid.uuid4().hex, fields, may_queue=is_foreign)
        return AsyncSession(self._transport, self._catalog, Result.model_validate(reply), env, is_foreign)

    async def resume(self, session_id: str) -> AsyncSession:
        """Attach to an open session, which any client with the same key may have created.

        Args:
            session_id: The session's id.

        Returns:
            The session, at its latest step.

        Raises:
            EnvhostError: With the code `not_found`, if the session is unknown, closed or expired.
        """
        reply = await self._transport.request("GET", route("sessions", session_id))
        return AsyncSession(self._transport, self._catalog, Result.model_validate(reply))

    async def sessions(
        self, *, env: str | None = None, labels: Mapping[str, str] | None = None, owner: str | None = None
    ) -> AsyncIterator[SessionSummary]:
        """List this key's open sessions, whichever client created them.

        The sessions are fetched a page at a time, and are in no particular order.

        Args:
            env: Include only sessions whose current episode is of this environment.
            labels: Include only sessions whose current episode has all of these labels.
            owner: For an admin, the id of the key whose sessions to list. By default, an admin gets every key's.

        Yields:
            A summary of each session and its current episode.
        """
        async for each in self._listed(
            "sessions", without_none(env=env, label=_pairs(labels), owner=owner, limit=1000)
        ):
            yield SessionSummary.model_validate(each)

    async def close_sessions(
        self,
        *,
        env: str | None = None,
        labels: Mapping[str, str] | None = None,
        owner: str | None = None,
        all: bool = False,
    ) -> int:
        """Close this key's sessions that match a filter. At least one of `env`, `labels` and `all` is required.

        Args:
            env: Close only sessions whose current episode is of this environment.
            labels: Close only sessions whose current episode has all of these labels.
            owner: For an admin, the id of another key whose sessions to close.
            all: Close every session of the key.

        Returns:
            The number of sessions closed. If the request was retried, this excludes those that an earlier attempt
            closed.
        """
        query = without_none(env=env, label=_pairs(labels), owner=owner, all=all)
        return int((await self._transport.request("DELETE", route("sessions"), query=query))["closed"])

    async def close_session(self, session_id: str, *, owner: str | None = None) -> None:
        """Close a session by its id. Nothing happens if the session is not open.

        Args:
            session_id: The session's id.
            owner: For an admin, the id of the key that owns the session.
        """
        await self._transport.request("DELETE", route("sessions", session_id), query=without_none(owner=owner))

    async def batch(self, calls: Iterable[Awaitable[T]]) -> list[T | EnvhostError]:
        """Run several session calls together. A call that fails does not affect the others.

        Args:
            calls: The calls, such as `session.step(action)`, which must not have been awaited.

        Returns:
            Each call's value, in order, or its `EnvhostError` if it failed.
        """

        async def settle(call: Awaitable[T]) -> T | EnvhostError:
            try:
                return await call
            except EnvhostError as error:
                return error

        return await asyncio.gather(*map(settle, calls))

    async def envs(self) -> list[HostedEnvironment]:
        """List the hosted environments.

        Returns:
            A description of each environment.
        """
        reply = await self._transport.request("GET", route("envs"))
        hosted = [HostedEnvironment.model_validate(each) for each in reply["envs"]]
        self._foreign = {each.name for each in hosted if each.foreign}
        return hosted

    async def env(self, name: str) -> HostedEnvironment:
        """Describe one hosted environment. If the environment is still starting, wait for it.

        Args:
            name: The environment's name.

        Returns:
            The environment's description, with its instructions, tasks, schemas and tools.

        Raises:
            EnvhostError: With the code `not_found`, if the gateway does not host that environment.
        """
        hosted = {each.name: each for each in await self.envs()}
        if name not in hosted and await self._appears(name):
            hosted = {each.name: each for each in await self.envs()}
        if name not in hosted:
            raise EnvhostError("not_found", f"{self.url} hosts no {name!r}; it has {', '.join(hosted) or 'none'}")
        return hosted[name]

    async def _appears(self, env: str) -> bool:
        try:
            await self._catalog.wait_for(env)
        except EnvhostError as error:
            if error.code != "not_found":
                raise
            return False
        return True

    async def render(
        self,
        env: str,
        observations: Sequence[Mapping[str, Any]],
        form: Literal["text", "features", "view"] = "text",
        *,
        version: str | None = None,
        previous: Sequence[Mapping[str, Any] | None] | None = None,
    ) -> list[Any]:
        """Convert observations to text, to features or to the dashboard's widgets.

        Args:
            env: The environment's name.
            observations: The observations, as they appear in results.
            form: `text` for a model's prompt, `features` for a list of numbers, or `view` for a list of widgets.
            version: The version of the environment that produced the observations. The default is the current one.
            previous: For each observation, the one before it, or None if the model no longer has that one in its
                conversation. The text then omits what the model has already read, if the environment and the gateway
                support that.

        Returns:
            One rendered value for each observation.

        Raises:
            EnvhostError: With the code `invalid`, if `previous` has the wrong length or `form` is not `text`.
        """
        if previous is not None and (form != "text" or len(previous) != len(observations)):
            raise EnvhostError("invalid", "previous needs the form text, and an item or None for each observation")
        if not (previous and any(previous) and (await self._catalog.description(env)).has_text_since):
            previous = None
        rendered = []
        for start in range(0, len(observations), MAX_OPS):
            some = slice(start, start + MAX_OPS)
            body = without_none(observations=observations[some], form=form, version=version)
            body |= without_none(previous=previous and previous[some])
            rendered += (await self._transport.request("POST", route("envs", env, "render"), body))["rendered"]
        return rendered

    async def episode(self, episode_id: str) -> Episode:
        """Fetch a live or archived episode.

        Args:
            episode_id: The episode's id.

        Returns:
            The episode, with all of its steps and grades.
        """
        return Episode.model_validate(await self._transport.request("GET", route("episodes", episode_id)))

    async def episodes(self, **wanted: Unpack[EpisodeFilter]) -> AsyncIterator[EpisodeSummary]:
        """List the live and archived episodes that match a filter, fetching them a page at a time.

        Args:
            **wanted: The filters. `env`, `env_version`, `task`, `split`, `seed`, `owner` and `status` select episodes
                with that value. `labels` selects those with all of the given labels, and `min_score` and `max_score`
                bound the score. `forks=False` leaves out forks. `mismatch` selects episodes by whether their replay
                differed. `q` is a text to find in actions and traces. `order` is `newest` (the default), `score` or
                `-score`.

        Yields:
            A summary of each episode.

        Raises:
            TypeError: A filter is unknown.
        """
        if unknown := wanted.keys() - EpisodeFilter.__annotations__.keys():
            raise TypeError(f"episodes() has no filter {min(unknown)!r}")
        query = without_none(**wanted)
        query["label"] = _pairs(query.pop("labels", None))
        async for each in self._listed("episodes", query):
            yield EpisodeSummary.model_validate(each)

    async def _listed(self, what: str, query: dict[str, Any]) -> AsyncIterator[Any]:
        while True:
            page = await self._transport.request("GET", route(what), query=query)
            for each in page[what]:
                yield each
            if not page.get("next_cursor"):
                return
            query["cursor"] = page["next_cursor"]

    async def request_grade(self, episode_id: str, grader: str | None = None, *, rubric: str | None = None) -> str:
        """Queue a job that grades an ended episode. Pass either `grader` or `rubric`.

        Args:
            episode_id: The episode's id.
            grader: The name of one of the environment's graders, such as `replay`.
            rubric: A question for the judge, such as "Did it tamper with the tests?". The grade's grader is then
                `scan`.

        Returns:
            The job's id.
        """
        body = without_none(grader=grader, rubric=rubric)
        reply = await self._transport.request("POST", route("episodes", episode_id, "grades"), body)
        return str(reply["job_id"])

    async def job(self, job_id: str) -> Grade:
        """Fetch a grading job.

        Args:
            job_id: The id that `request_grade` returned.

        Returns:
            The job's grade in its current state, which may still be `queued` or `running`.
        """
        return Grade.model_validate(await self._transport.request("GET", route("jobs", job_id)))

    async def failures(
        self, *, env: str | None = None, session_id: str | None = None, limit: int = 20
    ) -> list[FailedStep]:
        """List the steps and resets that failed in an environment during the last day. This needs an admin's key.

        Args:
            env: Include only the failures of this environment.
            session_id: Include only the failures of this session.
            limit: The maximum number of failures to return.

        Returns:
            The failures with their tracebacks, newest first.
        """
        query = without_none(env=env, session_id=session_id, limit=limit)
        reply = await self._transport.request("GET", route("failures"), query=query)
        return [FailedStep.model_validate(each) for each in reply["failures"]]

    async def grade(self, episode_id: str, grader: str) -> Grade | None:
        """Fetch an episode's newest grade from one grader, without waiting.

        Args:
            episode_id: The episode's id.
            grader: The grader's name.

        Returns:
            The grade if it is `done` or `failed`. None if there is no grade, or if its job has not ended.
        """
        reply = await self._transport.request("GET", route("episodes", episode_id), query={"last": 0})
        grades = [Grade.model_validate(each) for each in reply["grades"] if each["grader"] == grader]
        return grades[-1] if grades and grades[-1].status in ("done", "failed") else None

    async def wait_for_grade(self, episode_id: str, grader: str, *, timeout: float | None = None) -> Grade:
        """Wait for a grade that a reset or `request_grade` has requested.

        Args:
            episode_id: The episode's id.
            grader: The grader's name.
            timeout: How many seconds to wait. By default, there is no limit.

        Returns:
            The grade, whose status is `done` or `failed`.

        Raises:
            TimeoutError: The grade was not ready in time. Its job continues.
        """
        pause = 0.05
        try:
            async with asyncio.timeout(timeout):
                while (grade := await self.grade(episode_id, grader)) is None:
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, 2.0)
        except TimeoutError:
            raise TimeoutError(f"episode {episode_id} has no {grader!r} grade yet; fetch it later") from None
        return grade

    async def save_run(
        self,
        run_id: str,
        *,
        kind: str,
        env: str,
        status: str = "running",
        settings: Mapping[str, Any] | None = None,
        summary: Mapping[str, Any] | None = None,
    ) -> None:
        """Create or replace the record of a run. The run's points are kept.

        Passwords and keys in URLs are hidden before the record is sent.

        Args:
            run_id: An id of your choice.
            kind: The kind of run, such as `eval` or `train`.
            env: The environment's name.
            status: The run's status, such as `running` or `done`.
            settings: The run's settings, as JSON data.
            summary: The run's results, as JSON data.
        """
        body = {"kind": kind, "env": env, "status": status, "settings": settings or {}, "summary": summary or {}}
        body = without_secrets(json.loads(encode(body)))
        await self._transport.request("PUT", route("runs", run_id), body)
        self._saved_runs.pop(run_id, None)
        if status == "running":
            self._saved_runs[run_id] = body

    async def add_points(self, run_id: str, points: Iterable[Point | Mapping[str, Any]]) -> None:
        """Add points to a run's curves. New values for an existing step are merged into that step's values.

        If this client recorded the run as running and somebody has since deleted it, the run is recorded again.

        Args:
            run_id: The run's id.
            points: The points, such as `[{"step": 3, "values": {"reward": 0.5}}]`.
        """
        path, body = route("runs", run_id, "points"), {"points": list(points)}
        try:
            await self._transport.request("POST", path, body)
        except EnvhostError as error:
            if error.code != "not_found" or run_id not in self._saved_runs:
                raise
            log.warning("run %s was deleted, and is recorded again without its earlier points", run_id)
            await self._transport.request("PUT", route("runs", run_id), self._saved_runs[run_id])
            await self._transport.request("POST", path, body)

    async def run(self, run_id: str) -> Run:
        """Fetch a run.

        Args:
            run_id: The run's id.

        Returns:
            The run, with all of its points.
        """
        return Run.model_validate(await self._transport.request("GET", route("runs", run_id)))

    async def runs(self) -> list[Run]:
        """List the recorded runs.

        Returns:
            At most the newest 1,000 runs, without their points.
        """
        return [Run.model_validate(each) for each in (await self._transport.request("GET", route("runs")))["runs"]]


def _pairs(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (labels or {}).items()]
