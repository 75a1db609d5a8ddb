"""The loop around either trainer: resume, update, record, checkpoint, and at the end score the model."""

import logging
import random
import uuid
from collections.abc import Callable
from pathlib import Path

import torch

from envhost import Client, EnvhostError
from envhost.client import Point
from envhost.description import Description
from envhost_agents.runs import BAD_REQUEST, HEARTBEAT_S, heartbeats
from envhost_agents.training import checkpoint, head, plots, questions
from envhost_agents.training.arena import Arena, Stopped
from envhost_agents.training.checkpoint import Progress
from envhost_agents.training.grpo import Grpo
from envhost_agents.training.learner import Learner
from envhost_agents.training.model import load_model
from envhost_agents.training.play import assess
from envhost_agents.training.policy import Chooser, Writer, policy_for
from envhost_agents.training.records import Assessment, Status, Summary
from envhost_agents.training.reinforce import Reinforce
from envhost_agents.training.settings import Settings, TrainingError

MOST_EMPTY_TRIES = 3
POINTS_AT_ONCE = 500

log = logging.getLogger("envhost.training")


class Loop:
    def __init__(
        self,
        client: Client,
        env: Description,
        settings: Settings,
        path: Path,
        run_id: str | None,
        should_stop: Callable[[], bool],
    ) -> None:
        self._client = client
        self._settings = settings
        self._path = path
        self._sent = 0
        self._progress = _progress(path, env, settings, run_id)
        rows = []
        if settings.dataset:
            rows = questions.load_questions(settings.dataset, settings.question_column, settings.answer_column)
        self._model = load_model(settings)
        self._learner = Learner(self._model, settings)
        if self._progress.points:
            checkpoint.restore(path, self._learner)
        self._policy = policy_for(self._model, env, settings)
        self._arena = Arena(client, env, settings, self._progress.run_id, should_stop)
        parts = settings, self._arena, self._policy, self._learner
        answerer = Writer(self._model, questions.INSTRUCTIONS, settings, lambda reply: None)
        self._trainer = Grpo(*parts) if settings.trainer == "grpo" else Reinforce(*parts, answerer, rows)

    def run(self, on_update: Callable[[Point], None]) -> Summary:
        with heartbeats(self._client, self._progress.run_id):
            return self._run(on_update)

    def _run(self, on_update: Callable[[Point], None]) -> Summary:
        settings, points = self._settings, self._progress.points
        status: Status = "failed"
        self._arena.updates = len(points)
        assessment = None
        self._record(self._summary("running", None))
        try:
            if settings.adapt == "head" and isinstance(self._policy, Chooser) and settings.updates and not points:
                head.fit(self._model, self._arena, self._policy, settings)
            while len(points) < settings.updates:
                points.append(self._update(len(points) + 1))
                self._arena.updates = len(points)
                self._record()
                if len(points) % settings.checkpoint_every == 0 or len(points) == settings.updates:
                    self._save()
                on_update(points[-1])
            if settings.eval_episodes:
                assessment = assess(self._arena, self._policy, settings)
            status = "done"
        except Stopped:
            status = "stopped"
        except KeyboardInterrupt:
            status = "stopped"
            raise
        finally:
            summary = self._summary(status, assessment)
            self._save()
            self._model.network.save_pretrained(self._path.with_name("adapter"), save_embedding_layers=False)
            self._path.with_name("summary.json").write_text(summary.model_dump_json(indent=1) + "\n")
            self._record(summary)
        return summary

    def _update(self, number: int) -> Point:
        """An update in which every step fails is tried again, on other episodes, and then ends the run."""
        rng, failures = random.Random(f"{self._settings.seed}/{number}"), self._arena.failures
        failures.clear()
        for _ in range(MOST_EMPTY_TRIES):
            torch.manual_seed(rng.getrandbits(63))
            try:
                _require_version(self._progress, self._client.env(self._settings.env))
                if figures := self._trainer.update(rng, self._progress.points):
                    return Point(step=number, values={**figures, "failed": len(failures)})
            except EnvhostError as error:
                if error.code in BAD_REQUEST:
                    raise
                self._learner.forget()
                failures.append(error)
        raise TrainingError(f"no step of update {number} came back ({failures[-1]}); the run can be resumed")

    def _save(self) -> None:
        checkpoint.save(self._path, self._progress, self._learner)
        plots.draw(self._path.with_name("curves.png"), {self._progress.run_id: self._progress.points})

    def _summary(self, status: Status, assessment: Assessment | None) -> Summary:
        return Summary(
            run_id=self._progress.run_id,
            status=status,
            env_version=self._progress.env_version,
            backend=self._model.backend,
            updates=len(self._progress.points),
            assessment=assessment,
            points=self._progress.points,
        )

    def _record(self, summary: Summary | None = None) -> None:
        """Tell the gateway. Training goes on if it cannot be told: the points wait for the next call."""
        run_id, points, settings = self._progress.run_id, self._progress.points, self._settings
        try:
            if summary:
                figures = summary.model_dump(mode="json", exclude={"points": True, "assessment": {"rewards"}})
                about = {
                    "settings": settings.model_dump(mode="json"),
                    "summary": figures | {"heartbeat_s": HEARTBEAT_S},
                }
                self._client.save_run(run_id, kind=settings.trainer, env=settings.env, status=summary.status, **about)
            while part := points[self._sent : self._sent + POINTS_AT_ONCE]:
                self._client.add_points(run_id, part)
                self._sent += len(part)
        except EnvhostError as error:
            log.warning("the gateway has not recorded run %s: %s", run_id, error)


def _progress(path: Path, env: Description, settings: Settings, run_id: str | None) -> Progress:
    """That of the checkpoint, if this is the same run. A run that made no update may be started over."""
    progress = checkpoint.read_progress(path) if path.exists() else None
    if progress is None or not progress.points:
        run_id = run_id or f"{settings.trainer}-{uuid.uuid4().hex[:12]}"
        return Progress(run_id=run_id, env_version=env.version, settings=settings.identity())
    stored = {"run_id": progress.run_id, **progress.settings}
    for name, value in {"run_id": run_id or progress.run_id, **settings.identity()}.items():
        if stored.get(name, value) != value:
            raise TrainingError(
                f"{path.parent} holds a run with {name} {stored[name]!r}, not {value!r}; keep it, or use another folder"
            )
    _require_version(progress, env)
    return progress


def _require_version(progress: Progress, env: Description) -> None:
    if not env.understands(progress.env_version):
        raise TrainingError(
            f"the run is on {env.name} {progress.env_version}, and the gateway now has {env.version}; "
            "name the run's version in the environment's `earlier_versions`, or start a new run"
        )
