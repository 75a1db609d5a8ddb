"""Runs a batch of operations. Different sessions run concurrently, and one session's operations run in order."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw

from envhost import parsing, wire
from envhost.errors import EnvhostError, too_large
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import forks, json_parts, messages, sessions, traces
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.step import Step
from envhost_gateway.episodes.types import SessionRef, StepResult

Lane = list[int]
"""The indexes, in the batch, of one session's operations that have not finished yet."""


class _Message(msgspec.Struct, forbid_unknown_fields=True):
    ops: list[messages.Op]
    id: Raw = Raw(b"null")


_messages = msgspec.json.Decoder(_Message)
_ops = msgspec.json.Decoder(messages.Op)


def _read(text: bytes) -> tuple[Sequence[messages.Op | EnvhostError], Any]:
    """Parse a batch, and return its operations and its id.

    If the message cannot be parsed as a whole, each operation is parsed separately. An invalid operation is then
    replaced by its error.
    """
    ops: Sequence[messages.Op | EnvhostError]
    try:
        message = parsing.read(_messages, text)
        ops = message.ops
    except EnvhostError:
        fields = dict(json_parts.fields_of(text))
        if not bytes(fields.get("ops", b"")).startswith(b"["):
            raise
        message = parsing.read(_messages, wire.encode(fields | {"ops": []}))
        ops = [_read_op(each) for each in islice(json_parts.items_of(fields["ops"]), limits.BATCH_OPS + 1)]
    if len(ops) > limits.BATCH_OPS:
        raise too_large("ops", limits.BATCH_OPS, "operations")
    return ops, messages.read_id(message.id)


def _read_op(text: Raw) -> messages.Op | EnvhostError:
    try:
        return parsing.read(_ops, text, whole="the operation")
    except EnvhostError as error:
        return error


class Batch:
    def __init__(self, core: Core, caller: Caller, text: bytes, reply: Callable[[bytes], None]) -> None:
        """Parse the message, and raise `EnvhostError` if it is invalid as a whole.

        After `begin`, `reply` is called exactly once with the encoded results.
        """
        self._ops, self._id = _read(text)
        self._core = core
        self._caller = caller
        self._reply = reply
        self._results: list[Any] = [None] * len(self._ops)
        self._lanes_left = 0

    def begin(self) -> None:
        lanes: defaultdict[object, Lane] = defaultdict(list)
        for index, op in enumerate(self._ops):
            lanes[getattr(op, "session_id", None) or index].append(index)
        self._lanes_left = len(lanes)
        for lane in lanes.values():
            self._start_next(lane)
        if not lanes:
            self._finish()

    def _start_next(self, lane: Lane) -> None:
        core = self._core
        while lane:
            op = self._ops[lane[0]]
            try:
                if type(op) is messages.StepOp:
                    ref = SessionRef(self._caller, op.session_id)
                    Step(core, ref, op.action, op.step, op.episode_id, op.trace).start(partial(self._settle, lane))
                elif isinstance(op, EnvhostError):
                    raise op
                else:
                    core.spawn(core.counted(self._run(op)), partial(self._settle, lane))
                return
            except EnvhostError as error:
                self._results[lane.pop(0)] = messages.error_body(error)
        self._lanes_left -= 1
        if not self._lanes_left:
            self._finish()

    def _finish(self) -> None:
        self._reply(wire.encode({"results": self._results, "id": self._id}))

    async def _run(self, op: messages.Op) -> StepResult | object:
        if isinstance(op, messages.CreateOp):
            return await sessions.create(self._core, self._caller, op)
        ref = SessionRef(self._caller, op.session_id)
        if isinstance(op, messages.ResetOp):
            return await sessions.reset(self._core, ref, op)
        if isinstance(op, messages.ForkOp):
            return forks.reply_to(await forks.fork_session(self._core, ref, op))
        if isinstance(op, messages.TraceOp):
            return await traces.add(self._core, ref, op)
        if isinstance(op, messages.ForfeitOp):
            return await sessions.forfeit(self._core, ref)
        assert isinstance(op, messages.CloseOp)
        await sessions.close(self._core, ref, op.forfeit)
        return {"closed": True}

    def _settle(self, lane: Lane, result: StepResult | EnvhostError | object) -> None:
        if type(result) is StepResult:
            self._results[lane.pop(0)] = result.body()
        else:
            self._results[lane.pop(0)] = messages.error_body(result) if isinstance(result, EnvhostError) else result
        self._start_next(lane)
