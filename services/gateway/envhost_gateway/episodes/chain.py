"""A batch's steps in a row on one session, taken in one call to the replica and one commit.

Only the first step is decided here. Those after it ride along for as long as all goes well, and the batch runs the
rest one by one, so a chain gives what single steps would have given.
"""

from collections.abc import Callable, Sequence
from time import time as now

from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.cursors import Moment, Ref, results_of
from envhost_gateway.episodes.messages import StepOp, checked_actions, error_body
from envhost_gateway.episodes.step import Step
from envhost_store.records import FORMAT, StepRecord

LONGEST_CHAIN = 32
_ACTION_BYTES = 16 << 10


def actions_after(first: StepOp, ops: Sequence[object], places: list[int]) -> list[Raw]:
    """The actions of the operations at `places`, up to one that the gateway might refuse though it takes `first`."""
    actions, number = [], first.step
    for place in places:
        op, number = ops[place], number and number + 1
        if type(op) is not StepOp or op.step != number or op.episode_id != first.episode_id:
            break
        if len(op.action) > _ACTION_BYTES:
            break
        try:
            actions.append(checked_actions[bytes(op.action)])
        except EnvhostError:
            break
    return actions


class Chain(Step):
    __slots__ = ("_report", "_then", "_turns")

    _then: list[Raw]

    def __init__(
        self, core: Core, ref: Ref, first: StepOp, then: list[Raw], report: Callable[[Sequence[object]], None]
    ) -> None:
        """`report` gets the results of the first step and of as many of the others as were taken."""
        self._then = then
        self._turns: list[wire.Turn] = []
        self._report = report
        Step.__init__(self, core, ref, first.action, first.step, first.episode_id, self._ended)

    def answered(self, answer: wire.Answer) -> None:
        self._turns = []
        if type(answer) is not wire.Turns or not 0 < len(turns := answer.turns) <= 1 + len(self._then):
            return super().answered(answer)
        version, at, records = self.cursor.header.env_version, now(), []
        for turn, action, token in zip(turns, (self._action, *self._then), self._core.tokens, strict=False):
            if turn.reward is None or (turn.done and turn is not turns[-1]):
                return super().answered(answer)
            records.append(StepRecord(FORMAT, version, token, at, action, turn))
        self._turns = turns
        return self._commit(records)

    async def _decide(self, failure: EnvhostError | None = None) -> Moment | None:
        self._turns = []  # They are known not to be stored.
        return await super()._decide(failure)

    def _ended(self, result: Moment | EnvhostError) -> None:
        del self._reply  # It refers to this object, which is then freed at once.
        if isinstance(result, EnvhostError):  # Steps of a commit in doubt share its error, and must not run again.
            return self._report([error_body(result)] * max(1, len(self._turns)))
        turns = self._turns or [result.turn]
        self._ref.caller.chained(len(turns) - 1)
        return self._report(results_of(result.header, result.step + 1 - len(turns), turns))
