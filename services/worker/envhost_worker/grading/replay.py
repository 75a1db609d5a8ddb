"""The `replay` grader: 1 if the episode's actions give every outcome again, and 0 if not."""

from envhost import Verdict, wire
from envhost_backends.proxy.backend import ForeignPool
from envhost_store.replays import differences
from envhost_worker.grading.subject import Subject


async def grade(subject: Subject) -> Verdict:
    """Each step starts from the replay's own state, so no stored state can hide a difference."""
    header = subject.episode.header
    if isinstance(subject.pool, ForeignPool):
        details = await subject.pool.replay(header.episode_id)
        return Verdict(float(details["same"]), details)
    spec = wire.Spec(header.task, header.split, header.seed, header.options)
    turn = (await subject.ask(wire.Reset(spec), wire.Began)).turn
    for number, step in enumerate(subject.episode.steps):
        if number:
            turn = await subject.ask(wire.Step(subject.scene, turn.state, step.action, number), wire.Turn)
        if parts := differences(step.turn, turn):
            return Verdict(0.0, {"same": False, "step": number, "differences": parts})
    return Verdict(1.0, {"same": True, "steps": subject.episode.last})
