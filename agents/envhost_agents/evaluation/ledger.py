"""Remembers which episodes of a run are played: in its folder if it has one, and as the points of a gateway run.

Either is enough to resume from. With a folder, a gateway that cannot record runs does not hold the evaluation up.
"""

import asyncio
import logging
import uuid
from collections import Counter, defaultdict
from collections.abc import Awaitable, Mapping
from typing import Any, Literal

from pydantic import BaseModel

from envhost import AsyncClient, EnvhostError
from envhost.client import Point
from envhost.description import Description
from envhost_agents.evaluation.folder import EPISODES, REPLIES, RUN, Folder
from envhost_agents.evaluation.settings import EvaluationError, Settings

KIND = "eval"
RECORDING_PATIENCE_S = 10.0
POINTS_PER_REQUEST = 500
USAGE = ("prompt_tokens", "completion_tokens", "mistakes", "cut_off", "shortened")

log = logging.getLogger("envhost.evaluation")


class Played(BaseModel):
    """An episode of an evaluation.

    A `forfeited` one did not reach its end by the policy's own fault, and counts with the lowest score, where
    the environment has scores. A `failed` one met an outage, and has no score. `mistakes` counts unusable replies, of
    which `cut_off` met the token limit. `shortened` counts prompts that were sent again without their history.
    `counts` are the environment's own.
    """

    index: int
    task: str | None
    seed: int
    status: Literal["finished", "forfeited", "failed"]
    tries: int = 1
    episode_id: str | None = None
    score: float | None = None
    reward: float | None = None
    success: bool | None = None
    steps: int = 0
    mistakes: int = 0
    cut_off: int = 0
    shortened: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    counts: dict[str, float] = {}
    reason: str | None = None


class _Header(BaseModel):
    format: Literal[1] = 1
    run_id: str
    env_version: str
    settings: Settings


class Ledger:
    """`played` holds the latest try of each episode, by its index."""

    def __init__(self, client: AsyncClient, settings: Settings, env: Description, folder: Folder | None) -> None:
        self.run_id = ""
        self.resumed = False
        self.began_on = env.version
        """The environment's version when the run began. The present one may be a later one that understands it."""
        self.is_visitor = False
        """The gateway is a public one, which records no run."""
        self.played: dict[int, Played] = {}
        self.usage: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.adjusted: dict[str, str | None] = {}
        """The parameters that the model refused, each with the name that was sent in its place, or None."""
        self._client = client
        self._settings = settings
        self._env = env
        self._folder = folder
        self._recording = True
        self._unsent: list[Played] = []
        self._sender: asyncio.Task[None] | None = None

    async def open(self, run_id: str | None) -> None:
        """Take up what an earlier try of this run left, and record that it is running."""
        if not self._recall_folder(run_id):
            self.run_id = run_id or f"eval-{uuid.uuid4().hex[:12]}"
            if run_id:
                await self._recall_run()
            for played in self.played.values() if self._folder else ():
                await self.add(played)
        if self._folder:
            header = _Header(run_id=self.run_id, env_version=self.began_on, settings=self._settings)
            self._folder.write(RUN, header.model_dump_json(indent=2))
        await self._save("running", {"env_version": self._env.version, "began_on": self.began_on})

    def note_reply(self, session_id: str, reply: Mapping[str, Any]) -> None:
        """Keep what a model said, and count its tokens."""
        self._count(session_id, reply)
        if self._folder:
            self._folder.append(REPLIES, {"session_id": session_id, **reply})

    def _count(self, session_id: str, reply: Mapping[str, Any]) -> None:
        self.usage[session_id].update({name: reply.get(name, 0) for name in USAGE})
        self.adjusted |= reply.get("adjusted", {})

    async def add(self, played: Played) -> None:
        """When this returns, the episode will not be played again."""
        if self._folder is None:
            await self._client.add_points(self.run_id, [_point(played)])
        else:
            self._folder.append(EPISODES, played.model_dump())
            self._unsent.append(played)
        self.played[played.index] = played
        if self._unsent and (self._sender is None or self._sender.done()):
            self._sender = asyncio.create_task(self._send())

    async def close(self, status: str, summary: Mapping[str, Any]) -> None:
        if self._sender:
            await self._sender
        if not self._recording:
            self._recording = True
            await self._save("running", summary)
            self._unsent = list(self.played.values())
        await self._send()
        await self._save(status, summary)
        if not self._recording:
            log.warning("run %s is in its folder, but the gateway did not record all of it", self.run_id)

    def _recall_folder(self, run_id: str | None) -> bool:
        if not (self._folder and (text := self._folder.read(RUN))):
            return False
        try:
            header = _Header.model_validate_json(text)
            episodes = [Played.model_validate(line) for line in self._folder.lines(EPISODES)]
            for reply in self._folder.lines(REPLIES):
                self._count(reply["session_id"], reply)
        except (ValueError, KeyError, TypeError) as error:
            raise EvaluationError(f"{self._folder.path} is damaged or holds another kind of run: {error}") from error
        if run_id not in (None, header.run_id):
            raise EvaluationError(f"{self._folder.path} holds the run {header.run_id}, not {run_id}")
        if not (episodes or run_id) and self._changes(header.settings, header.env_version):
            return False  # A false start, such as a misspelt option, left nothing to keep.
        self.run_id, self.resumed = header.run_id, True
        self._require_same(header.settings, header.env_version)
        self.played = {played.index: played for played in episodes}
        self._unsent = list(self.played.values())
        return True

    async def _recall_run(self) -> None:
        try:
            run = await self._client.run(self.run_id)
        except EnvhostError as error:
            if error.code != "not_found":
                raise
            return
        if run.kind != KIND:
            raise EvaluationError(f"the run {self.run_id} is of the kind {run.kind}, not {KIND}")
        self.resumed = True
        self.adjusted |= run.summary.get("adjusted", {})
        if version := run.summary.get("began_on") or run.summary.get("env_version"):
            self._require_same(Settings.model_validate(run.settings), version)
        self.played = {point.step: _played(self._settings, point) for point in run.points}

    def _changes(self, earlier: Settings, env_version: str) -> list[str]:
        was, now = earlier.identity(), self._settings.identity()
        changes = [f"{name} was {was.get(name)!r:.80}" for name in was | now if was.get(name) != now.get(name)]
        if earlier.datasets != self._settings.datasets and not changes:
            changes.append("a task's data set has other rows now")
        if not self._env.understands(env_version):
            changes.append(f"environment version was {env_version!r}, which is not among its `earlier_versions` now")
        if self._settings.episodes < earlier.episodes:
            changes.append(f"episodes was {earlier.episodes}")
        return changes

    def _require_same(self, earlier: Settings, env_version: str) -> None:
        if changes := self._changes(earlier, env_version):
            raise EvaluationError(f"cannot resume {self.run_id}: {'; '.join(changes)}. Start a new run instead")
        self.began_on = env_version

    async def _save(self, status: str, summary: Mapping[str, Any]) -> None:
        if self._recording:
            fields = {"kind": KIND, "env": self._settings.env, "status": status}
            settings = self._settings.model_dump(mode="json")
            await self._record(self._client.save_run(self.run_id, **fields, settings=settings, summary=summary))

    async def _send(self) -> None:
        while self._unsent and self._recording:
            some, self._unsent = self._unsent[:POINTS_PER_REQUEST], self._unsent[POINTS_PER_REQUEST:]
            latest = {played.index: played for played in some}
            await self._record(self._client.add_points(self.run_id, map(_point, latest.values())))

    async def _record(self, request: Awaitable[None]) -> None:
        if self._folder is None:
            await request
            return
        try:
            await asyncio.wait_for(request, RECORDING_PATIENCE_S)
        except (EnvhostError, TimeoutError) as error:
            log.info("cannot record run %s: %r", self.run_id, error)
            self.is_visitor |= isinstance(error, EnvhostError) and error.code == "forbidden"
            self._recording = False


def _point(played: Played) -> Point:
    numbers = played.model_dump(include={"score", "reward", "success", "steps", "tries", *USAGE}, exclude_none=True)
    numbers |= {"failed": played.status == "failed", "forfeited": played.status == "forfeited"}
    numbers |= {f"counts.{name}": value for name, value in played.counts.items()}
    return Point(step=played.index, values={name: float(value) for name, value in numbers.items()})


def _played(settings: Settings, point: Point) -> Played:
    slot, values = settings.slot(point.step), point.values
    status = "failed" if values.get("failed") else "forfeited" if values.get("forfeited") else "finished"
    counts = {name.removeprefix("counts."): value for name, value in values.items() if name.startswith("counts.")}
    fields = {"index": slot.index, "task": slot.task, "seed": slot.seed, "status": status, "counts": counts}
    return Played.model_validate(values | fields)
