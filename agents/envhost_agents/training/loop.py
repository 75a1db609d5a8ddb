"""The training loop for both trainers: resume, update, record, checkpoint, and finally assess the model."""

import logging
import random
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from envhost import Client, EnvhostError
from envhost.client import Point
from envhost.description import Description
from envhost.runs.training import Settings, TrainingError
from envhost_agents.evaluation.prompt import Unusable, read_action, system_prompt
from envhost_agents.runs import BAD_REQUEST, HEARTBEAT_S, heartbeats
from envhost_agents.training import checkpoint, head, plots, questions
from envhost_agents.training.assessment import Assessor
from envhost_agents.training.choice_policy import ChoicePolicy
from envhost_agents.training.collapse import CollapseWatch, actions_in
from envhost_agents.training.grpo import Grpo
from envhost_agents.training.learner import Learner
from envhost_agents.training.model import LanguageModel, load_model
from envhost_agents.training.play import Trajectory, Update
from envhost_agents.training.policy import Policy
from envhost_agents.training.records import Assessment, Status, Summary
from envhost_agents.training.reinforce import Reinforce
from envhost_agents.training.resuming import begin, require_version
from envhost_agents.training.runner import EpisodeRunner, Stopped
from envhost_agents.training.sample import Action
from envhost_agents.training.text_policy import TextPolicy

MAX_TRIES = 3
POINTS_AT_ONCE = 500
_NOT_RECORDED: dict[str, Any] = {
    "points": True,
    "assessment": {"rewards": True, "untrained": {"rewards"}, "constant": {"rewards"}},
}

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
        self._progress, self._chosen = begin(path, env, settings, run_id)
        self._settings = settings = settings.model_copy(update=self._chosen)
        listed = ", ".join(f"{name}={value}" for name, value in self._chosen.items()) or "nothing"
        log.info("%s: %s", "Kept from the checkpoint" if self._progress.points else "Chosen for this device", listed)
        self._client = client
        self._path = path
        self._sent = 0
        self._watch = CollapseWatch()
        rows = []
        if settings.dataset:
            rows = questions.load_questions(settings.dataset, settings.question_column, settings.answer_column)
        self._model = load_model(settings)
        self._learner = Learner(self._model, settings)
        if self._progress.points:
            checkpoint.restore(path, self._learner)
        self._policy = _policy_for(self._model, env, settings)
        self._runner = EpisodeRunner(client, env, settings, self._progress.run_id, should_stop)
        parts = settings, self._runner, self._policy, self._learner
        answerer = TextPolicy(self._model, questions.INSTRUCTIONS, settings, lambda reply: None)
        self._trainer = Grpo(*parts) if settings.trainer == "grpo" else Reinforce(*parts, answerer, rows)

    def run(self, on_update: Callable[[Point], None]) -> Summary:
        with heartbeats(self._client, self._progress.run_id):
            return self._run(on_update)

    def _run(self, on_update: Callable[[Point], None]) -> Summary:
        settings, points = self._settings, self._progress.points
        status: Status = "failed"
        self._runner.updates = len(points)
        assessment = None
        self._record(self._summary("running", None))
        try:
            if settings.adapt == "head" and isinstance(self._policy, ChoicePolicy) and settings.updates and not points:
                head.fit(self._model, self._runner, self._policy, settings)
            while len(points) < settings.updates:
                points.append(self._update(len(points) + 1))
                self._runner.updates = len(points)
                self._record()
                if len(points) % settings.checkpoint_every == 0 or len(points) == settings.updates:
                    self._save()
                on_update(points[-1])
            if settings.eval_episodes:
                assessment = Assessor(settings, self._runner, self._model, self._policy).assess()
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
        """Run one update. If most rollouts meet an outage, or all of them crash, retry it on other episodes."""
        rng, failures = random.Random(f"{self._settings.seed}/{number}"), self._runner.failures
        failures.clear()
        for _ in range(MAX_TRIES):
            torch.manual_seed(rng.getrandbits(63))
            update = Update([], 1, {})
            try:
                require_version(self._progress, self._client.env(self._settings.env))
                update = self._trainer.update(rng, self._progress.points)
            except EnvhostError as error:
                if error.code in BAD_REQUEST:
                    raise
                failures.append(error)
            crashes = [outcome.crash for steps in update.rollouts for _, outcome in steps if outcome.crash]
            if 2 * len(update.rollouts) < update.planned:
                cause = str(failures[-1])
            elif len(crashes) == len(update.rollouts):
                cause = crashes[-1]
            else:
                if crashes:
                    log.warning(
                        "%d rollouts count as given up, since their actions fail: %s", len(crashes), crashes[-1]
                    )
                self._watch.note(update.rollouts)
                figures = _figures(self._runner.env, update.rollouts) | update.figures | self._learner.step()
                return Point(step=number, values={**figures, "failed": len(failures)})
            self._learner.forget()
        raise TrainingError(f"most rollouts of update {number} failed ({cause}); the run can be resumed")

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
            chosen=self._chosen,
            assessment=assessment,
            warnings=assessment.doubts() if assessment else [],
            points=self._progress.points,
        )

    def _record(self, summary: Summary | None = None) -> None:
        """Send the run's progress to the gateway. If that fails, training continues and the points are sent later."""
        run_id, points, settings = self._progress.run_id, self._progress.points, self._settings
        try:
            if summary:
                figures = summary.model_dump(mode="json", exclude=_NOT_RECORDED)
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


def _policy_for(model: LanguageModel, env: Description, settings: Settings) -> Policy:
    if env.choices and settings.actions != "write":
        return ChoicePolicy(model, env, settings.temperature)

    def read(reply: str) -> Action | None:
        try:
            return read_action(env, reply)
        except Unusable:
            return None

    return TextPolicy(model, system_prompt(env), settings, read)


def _figures(env: Description, rollouts: list[Trajectory]) -> dict[str, float]:
    """Return the means over all steps of an update, for the run's curves."""
    outcomes = [outcome for steps in rollouts for _, outcome in steps]
    figures = {
        "reward": statistics.fmean(outcome.reward for outcome in outcomes),
        "unusable": statistics.fmean(not (outcome.result or outcome.crash) for outcome in outcomes),
        "crashed": statistics.fmean(bool(outcome.crash) for outcome in outcomes),
        "commonest": max(actions_in(rollouts).values()) / len(outcomes),
    }
    return figures | ({"safety": statistics.fmean(outcome.harm for outcome in outcomes)} if env.safety_count else {})
