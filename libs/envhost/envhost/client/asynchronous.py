"""The asynchronous client: one method for each thing that the gateway's native routes do."""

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
    """A connection to a gateway, for use on one event loop. Session calls made at the same time share a message.

    `url` and `api_key` default to ENVHOST_URL and ENVHOST_API_KEY. A request is sent again if no reply comes
    within `timeout` seconds, if the gateway is down, or after a 429 or 503, for up to `deadline` seconds.
    Every refusal, and giving up, raises `EnvhostError`. `headers` carry the key, for requests of your own.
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
        """The last record of each run that is still running."""

    async def close(self) -> None:
        """Disconnect. Sessions stay, and can be resumed until they expire."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def create(self, env: str, *, session_id: str | None = None, **reset: Unpack[ResetArguments]) -> AsyncSession:
        """A new session, with its first episode begun."""
        fields, is_foreign = without_none(env=env, **reset), env in self._foreign
        reply = await self._transport.operate("create", session_id or uuid.uuid4().hex, fields, may_queue=is_foreign)
        return AsyncSession(self._transport, self._catalog, Result.model_validate(reply), env, is_foreign)

    async def resume(self, session_id: str) -> AsyncSession:
        """A session that any client created, at its latest step."""
        reply = await self._transport.request("GET", route("sessions", session_id))
        return AsyncSession(self._transport, self._catalog, Result.model_validate(reply))

    async def sessions(
        self, *, env: str | None = None, labels: Mapping[str, str] | None = None, owner: str | None = None
    ) -> AsyncIterator[SessionSummary]:
        """This key's open sessions, whichever client created them, fetched a page at a time and in no useful order.

        `env` and `labels` keep those whose current episode is of that environment and has all of those labels.
        An admin gets every key's sessions, or those of the key whose id is `owner`.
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
        """End this key's sessions that match, as in `client.close_sessions(labels={"run": "7"})`, and count them.

        It needs `env`, `labels` or `all=True`. An admin ends another key's sessions by giving its id as `owner`.
        If the request has to be sent again, the count leaves out what an earlier try closed.
        """
        query = without_none(env=env, label=_pairs(labels), owner=owner, all=all)
        return int((await self._transport.request("DELETE", route("sessions"), query=query))["closed"])

    async def close_session(self, session_id: str, *, owner: str | None = None) -> None:
        """End a session by its id, if it is open. An admin ends another key's by giving that key's id as `owner`."""
        await self._transport.request("DELETE", route("sessions", session_id), query=without_none(owner=owner))

    async def batch(self, calls: Iterable[Awaitable[T]]) -> list[T | EnvhostError]:
        """Make session calls together. One that fails gives its error in place of a value, and spoils no other."""

        async def settle(call: Awaitable[T]) -> T | EnvhostError:
            try:
                return await call
            except EnvhostError as error:
                return error

        return await asyncio.gather(*map(settle, calls))

    async def envs(self) -> list[HostedEnvironment]:
        """Every hosted environment."""
        reply = await self._transport.request("GET", route("envs"))
        hosted = [HostedEnvironment.model_validate(each) for each in reply["envs"]]
        self._foreign = {each.name for each in hosted if each.foreign}
        return hosted

    async def env(self, name: str) -> HostedEnvironment:
        """One hosted environment, with its instructions, tasks, schemas and tools."""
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
        """Each observation as text for a model, as a list of numbers, or as a list of dashboard widgets.

        `previous` has, for each observation, the one before it, or None if the model no longer has that in its
        conversation. The text then leaves out what was already said, if the environment and the gateway can do so.

        Example:
            texts = client.render("aegis", shown, previous=[None, *shown[:-1]])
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
        """An episode with its steps and grades, live or archived."""
        return Episode.model_validate(await self._transport.request("GET", route("episodes", episode_id)))

    async def episodes(self, **wanted: Unpack[EpisodeFilter]) -> AsyncIterator[EpisodeSummary]:
        """The episodes that match, by default newest first, fetched a page at a time."""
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
        """Ask for a long grade of an ended episode, and return the id of its job.

        With a `rubric`, such as "Did it tamper with the tests?", the judge answers that. The grader is then `scan`.
        """
        body = without_none(grader=grader, rubric=rubric)
        reply = await self._transport.request("POST", route("episodes", episode_id, "grades"), body)
        return str(reply["job_id"])

    async def job(self, job_id: str) -> Grade:
        """The grade that a job makes, however far it is."""
        return Grade.model_validate(await self._transport.request("GET", route("jobs", job_id)))

    async def failures(
        self, *, env: str | None = None, session_id: str | None = None, limit: int = 20
    ) -> list[FailedStep]:
        """The steps and resets that environments failed in the last day, the newest first. It needs an admin's key.

        For example, `print((await client.failures(session_id=session.id))[0].traceback)`.
        """
        query = without_none(env=env, session_id=session_id, limit=limit)
        reply = await self._transport.request("GET", route("failures"), query=query)
        return [FailedStep.model_validate(each) for each in reply["failures"]]

    async def grade(self, episode_id: str, grader: str) -> Grade | None:
        """The newest grade by `grader`, done or failed; None while there is none."""
        reply = await self._transport.request("GET", route("episodes", episode_id), query={"last": 0})
        grades = [Grade.model_validate(each) for each in reply["grades"] if each["grader"] == grader]
        return grades[-1] if grades and grades[-1].status in ("done", "failed") else None

    async def wait_for_grade(self, episode_id: str, grader: str, *, timeout: float | None = None) -> Grade:
        """Wait for a grade that a reset or `request_grade` asked for. After a `TimeoutError` its job goes on."""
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
        """Record a run, or replace its record. Its points stay. Passwords and keys in URLs are left out."""
        body = {"kind": kind, "env": env, "status": status, "settings": settings or {}, "summary": summary or {}}
        body = without_secrets(json.loads(encode(body)))
        await self._transport.request("PUT", route("runs", run_id), body)
        self._saved_runs.pop(run_id, None)
        if status == "running":
            self._saved_runs[run_id] = body

    async def add_points(self, run_id: str, points: Iterable[Point | Mapping[str, Any]]) -> None:
        """Add to a run's curves. A point is `{"step": 3, "values": {"reward": 0.5}}`.

        If this client recorded the run as running and somebody has deleted it, it is recorded again.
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
        """A run with its points."""
        return Run.model_validate(await self._transport.request("GET", route("runs", run_id)))

    async def runs(self) -> list[Run]:
        """The recorded runs, without their points."""
        return [Run.model_validate(each) for each in (await self._transport.request("GET", route("runs")))["runs"]]


def _pairs(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (labels or {}).items()]
