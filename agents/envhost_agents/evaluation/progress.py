"""Tracks which episodes of a run have been played, and their usage.

The progress is stored on the gateway, and in the run's folder if it has one. Either copy is enough to resume the run.
"""

import hashlib
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from envhost import AsyncClient, EnvhostError
from envhost.description import Description
from envhost.runs.evaluation import EvaluationError, Settings
from envhost.runs.played import Played, Usage, played_at, point_of
from envhost.runs.reasons import Reason
from envhost.runs.report import KIND
from envhost_agents.evaluation.folder import EPISODES, REPLIES, RUN, USAGE, Folder
from envhost_agents.evaluation.record import RunRecord


class _Header(BaseModel):
    format: Literal[1] = 1
    run_id: str
    env_version: str
    settings: Settings


class Progress:
    """The progress of one run. `played` contains the latest attempt at each episode, by index."""

    record: RunRecord
    """This is set by `open`."""

    def __init__(self, client: AsyncClient, settings: Settings, env: Description, folder: Folder | None) -> None:
        self.run_id = ""
        self.resumed = False
        self.began_on = env.version
        """The environment's version when the run started. The current version may be a later, compatible one."""
        self.played: dict[int, Played] = {}
        self.adjusted: dict[str, str | None] = {}
        """The parameters that the model refused, each with the name that was sent instead, or None."""
        self.earlier_reasons: list[Reason] = []
        """The reasons for episodes that were restored from the gateway, whose points do not store reasons."""
        self._usage: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._client = client
        self._settings = settings
        self._env = env
        self._folder = folder

    async def open(self, run_id: str | None) -> None:
        """Restore any earlier progress of this run, and record on the gateway that it is running."""
        is_in_folder = self._restore_from_folder(run_id)
        if not is_in_folder:
            self.run_id = run_id or f"eval-{uuid.uuid4().hex[:12]}"
            if run_id:
                await self._restore_from_gateway()
        if self._folder:
            if not is_in_folder:
                self._begin_folder(self._folder)
            header = _Header(run_id=self.run_id, env_version=self.began_on, settings=self._settings)
            self._folder.write(RUN, header.model_dump_json(indent=2))
        self.record = RunRecord(self._client, self.run_id, self._settings, is_essential=self._folder is None)
        summary = {"env_version": self._env.version, "began_on": self.began_on, "adjusted": self.adjusted}
        await self.record.open({**summary, "reasons": self.earlier_reasons})
        for index in sorted(self.played.keys() | self._usage.keys()) if self._folder else ():
            self._send(index)

    def next_try(self, index: int) -> int:
        return self.played[index].tries + 1 if index in self.played else 1

    def session_id(self, index: int) -> str:
        """Return the session id for the episode's next attempt. It is deterministic, so a resumed run finds it."""
        return f"eval-{hashlib.sha256(self.run_id.encode()).hexdigest()[:24]}-{index}-{self.next_try(index)}"

    def note_reply(self, index: int, reply: Mapping[str, Any]) -> None:
        """Store a model's reply, or the reason why it was unusable, and add up its `Usage` fields."""
        if self._folder:
            self._folder.append(REPLIES, {"session_id": self.session_id(index), **reply})
        self._count(index, reply)
        self._send(index)

    def note_usage(self, index: int, **usage: int) -> None:
        """Add usage that does not belong to a reply."""
        if self._folder:
            self._folder.append(USAGE, {"index": index, **usage})
        self._count(index, usage)
        self._send(index)

    async def add(self, played: Played) -> Played:
        """Record an ended episode, and return it with its usage. It is not played again, unless it failed."""
        self.played[played.index] = played = self._with_usage(played)
        if self._folder:
            self._folder.append(EPISODES, played.model_dump())
        self._send(played.index)
        await self.record.commit()
        return played

    def results(self) -> list[Played]:
        """Return the ended episodes in order. A failed episode includes the usage of a retry that is in progress."""
        return [self._with_usage(self.played[index]) for index in sorted(self.played)]

    def under_way(self) -> dict[int, Usage]:
        """Return the usage of the episodes that have not ended, by index."""
        return {index: Usage(**usage) for index, usage in self._usage.items() if index not in self.played}

    def _with_usage(self, played: Played) -> Played:
        return played.model_copy(update=self._usage.get(played.index))

    def _count(self, index: int, entry: Mapping[str, Any]) -> None:
        if usage := {name: int(entry[name]) for name in Usage.model_fields if entry.get(name)}:
            self._usage[index].update(usage)
        self.adjusted |= entry.get("adjusted", {})

    def _send(self, index: int) -> None:
        self.record.add(point_of(index, self.played.get(index), self._usage.get(index, {})))

    def _begin_folder(self, folder: Folder) -> None:
        """Remove the files of an aborted start, and write the progress that was restored from the gateway."""
        folder.remove(REPLIES, USAGE)
        for index, usage in self._usage.items():
            folder.append(USAGE, {"index": index, **usage})
        for played in self.played.values():
            folder.append(EPISODES, played.model_dump())

    def _restore_from_folder(self, run_id: str | None) -> bool:
        if not (self._folder and (text := self._folder.read(RUN))):
            return False
        try:
            header = _Header.model_validate_json(text)
            episodes = [Played.model_validate(line) for line in self._folder.lines(EPISODES)]
            if not (episodes or run_id) and self._changes(header.settings, header.env_version):
                return False  # The run failed at once, as with a misspelt option, so it may start afresh.
            for reply in self._folder.lines(REPLIES):
                self._count(int(reply["session_id"].split("-")[-2]), reply)
            for usage in self._folder.lines(USAGE):
                self._count(usage["index"], usage)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise EvaluationError(f"{self._folder.path} is damaged or holds another kind of run: {error}") from error
        if run_id not in (None, header.run_id):
            raise EvaluationError(f"{self._folder.path} holds the run {header.run_id}, not {run_id}")
        self.run_id, self.resumed = header.run_id, True
        self._require_same(header.settings, header.env_version)
        self.played = {played.index: played for played in episodes}
        return True

    async def _restore_from_gateway(self) -> None:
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
        reasons = map(Reason.model_validate, run.summary.get("reasons", []))
        self.earlier_reasons = [reason for reason in reasons if reason.ending != "failed"]
        if version := run.summary.get("began_on") or run.summary.get("env_version"):
            self._require_same(Settings.model_validate(run.settings), version)
        for point in run.points:
            self._count(point.step, point.values)
            if played := played_at(self._settings.slot(point.step), point):
                self.played[point.step] = played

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
