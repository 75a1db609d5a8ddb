"""Handles one request by calling the environment, and rejects results that break the contract. It stores no episode."""

import asyncio
import json
import logging
import math
import re
import traceback
from functools import partial
from itertools import zip_longest
from numbers import Real
from time import monotonic
from typing import Any, cast

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from envhost import protocol, wire
from envhost.actions import Actions
from envhost.attributes import contract_method, overrides
from envhost.calls.context import run_with_calls
from envhost.calls.messages import CallHost
from envhost.datasets.rows import decode_row
from envhost.environment import AnyEnvironment, AsyncEnvironment, Environment, InvalidOptions, Outcome, Setup
from envhost.errors import EnvhostError
from envhost.grading import Ending, GradingFailed
from envhost.local import UnknownTask, prepare_reset
from envhost.redaction import own_secrets
from envhost.server import audit
from envhost.server.scenarios import CachedScenario, ScenarioCache
from envhost.verifiers import VerifierError

log = logging.getLogger(__name__)
_MAX_MESSAGE = 2000
_NULL = Raw(b"null")
_HIDDEN = "the rest might quote a reference answer, so only `envhost failures --traceback` and the log show it"
_CALL_FAILURES = ("unavailable", "environment_failed")
_QUOTE = re.compile(r": | \(")
"""Matches the point in a failed call's message where a quotation from a model server or an effect begins."""


class BrokenContract(Exception):
    """The environment returned something that must never be stored."""


class _UnknownScenario(Exception):
    """The scenario's key is a digest, and there is no `Spec` to build it from."""


class Host:
    def __init__(self, env: AnyEnvironment, scenarios: ScenarioCache) -> None:
        self.env = env
        self._scenarios = scenarios
        self._types: tuple[type, ...] = (env.state_type, env.observation_type, dict)
        self._state_hides_nan = env.state_type.model_config.get("ser_json_inf_nan") != "constants"
        self._read_state = env.state_type.__pydantic_validator__.validate_json
        self._actions = Actions(env)
        self._read_action = self._actions.validate_json
        self._write_state = env.state_type.__pydantic_serializer__.to_json
        self._write_observation = env.observation_type.__pydantic_serializer__.to_json

    def answer(self, call: protocol.Call) -> tuple[wire.Answer, float]:
        """Return the response to a call, and the seconds that it took to build the call's scenario."""
        request, env = wire.decode_request(call.request), cast("Environment[Any, Any, Any, Any]", self.env)
        try:
            if type(request) is wire.StepRequest:
                scenario, state, action = self._before_step(request, call.spec)
                return self._after_step(request, *env.step(scenario.value, state, action)), scenario.build_s
            if type(request) is wire.ResetRequest:
                scenario = self._before_reset(request)
                return self._after_reset(request, *env.reset(scenario.value)), scenario.build_s
            return self._report(request, call.spec)
        except (Exception, SystemExit) as error:
            return self._explain(request, error), 0

    async def answer_async(self, call: protocol.Call, calls: CallHost) -> tuple[wire.Answer, float]:
        """Like `answer`, but for an `AsyncEnvironment`."""
        request, env = wire.decode_request(call.request), cast("AsyncEnvironment[Any, Any, Any, Any]", self.env)
        try:
            if type(request) is wire.StepRequest:
                scenario, state, action = self._before_step(request, call.spec)
                ran = await run_with_calls(calls, partial(env.step, scenario.value, state, action))
                turn = self._after_step(request, *ran.result)
                turn.calls, turn.snapshot = ran.calls, ran.snapshot
                return turn, scenario.build_s
            if type(request) is wire.ResetRequest:
                scenario = self._before_reset(request)
                ran = await run_with_calls(calls, partial(env.reset, scenario.value))
                began = self._after_reset(request, *ran.result)
                began.turn.calls, began.turn.snapshot = ran.calls, ran.snapshot
                return began, scenario.build_s
            return self._report(request, call.spec)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # The replica never cancels a step, so a `CancelledError` comes from the environment.
            return self._explain(request, error), 0

    def _explain(self, request: wire.Request, error: BaseException) -> wire.Answer:
        """Convert an exception into a response."""
        if isinstance(error, _UnknownScenario):
            return wire.UnknownScenario()
        has_rows = any(task.dataset for task in self.env.tasks)
        if isinstance(error, EnvhostError):
            if error.code not in _CALL_FAILURES:
                return _failure(error.code, error.message)
            if has_rows and (quote := _QUOTE.search(error.message)):
                log.error("%s", error.message)
                return _failure(error.code, f"{error.message[: quote.start()]}; {_HIDDEN}", error)
            return _failure(error.code, error.message, error)
        if isinstance(error, GradingFailed):
            return _failure("grading_failed", str(error))
        if isinstance(error, InvalidOptions | UnknownTask) and isinstance(request, wire.ResetRequest):
            return _failure("invalid", str(error))
        failed = f"{self.env.name} failed in {request.__struct_config__.tag}"
        log.error("%s", failed, exc_info=error)
        if has_rows and not isinstance(error, BrokenContract | VerifierError):
            return _failure("environment_failed", f"{failed}: {type(error).__name__}; {_HIDDEN}", error)
        return _failure("environment_failed", f"{failed}: {type(error).__name__}: {error}", error)

    def _report(self, request: wire.Request, encoded_spec: bytes) -> tuple[wire.Data, float]:
        """Answer a request that changes no episode."""
        if isinstance(request, wire.RenderRequest):
            pairs = zip_longest(request.observations, request.previous, fillvalue=_NULL)
            return _data([self._render(request.form, *pair) for pair in pairs]), 0
        if isinstance(request, wire.AuditRequest):
            return _data(audit.REPORTS[request.report](self.env)), 0
        assert isinstance(request, wire.GradeRequest | wire.ForfeitRequest | wire.ProgressRequest)
        scenario = self._scenario(bytes(request.scenario_key), encoded_spec)
        state = self._read_state(bytes(request.state))
        if isinstance(request, wire.GradeRequest):
            return _data(self._grade(request, scenario.value, state)), scenario.build_s
        if isinstance(request, wire.ForfeitRequest):
            reward = contract_method(self.env, "abandonment_reward")(scenario.value, state)
            return _data(_number("abandonment reward", reward)), scenario.build_s
        progress = self.env.progress(scenario.value, state)
        return wire.Data(Raw(_finite(progress.model_dump_json(by_alias=True).encode()))), scenario.build_s

    def _before_step(self, request: wire.StepRequest, encoded_spec: bytes) -> tuple[CachedScenario, Any, Any]:
        scenario = self._scenario(bytes(request.scenario_key), encoded_spec)
        state = self._read_state(bytes(request.state))
        try:
            return scenario, state, self._read_action(bytes(request.action))
        except ValidationError as error:
            raise EnvhostError("invalid", "; ".join(self._actions.problems(error)[:10])) from None

    def _after_step(self, request: wire.StepRequest, state: Any, outcome: Outcome[Any]) -> wire.Turn:
        turn = self._turn(state, outcome.observation, _number("reward", outcome.reward), outcome.metadata)
        if outcome.done:
            _record_ending(turn, outcome)
        elif request.number >= self.env.max_steps:
            turn.done = turn.truncated = True
            turn.score, turn.success = self.env.score_range[0], False
        if turn.done:
            self._scenarios.retire(bytes(request.scenario_key))
        return turn

    def _before_reset(self, request: wire.ResetRequest) -> CachedScenario:
        """Build a reset's scenario. This also stores the chosen task and its row in `request`."""
        spec, options = request.spec, msgspec.json.decode(request.spec.options)
        try:
            setup, request.row = prepare_reset(self.env, spec.task, spec.split, spec.seed, options, request.row)
        except ValidationError as error:
            raise _invalid("options", error) from None
        spec.task = setup.task
        if request.row:
            spec = wire.RowSpec(spec.task, spec.split, setup.seed, spec.options, request.row)
        key = wire.scenario_key(wire.encode(spec))
        return self._scenarios.get(key) or self._build(key, setup)

    def _after_reset(self, request: wire.ResetRequest, state: Any, observation: Any) -> wire.ResetResult:
        return wire.ResetResult(request.spec.task, self._turn(state, observation, None, {}), request.row)

    def _scenario(self, key: bytes, encoded_spec: bytes) -> CachedScenario:
        if cached := self._scenarios.get(key):
            return cached
        if key.startswith(b'"') and not encoded_spec:
            raise _UnknownScenario
        spec = msgspec.json.decode(encoded_spec or key, type=wire.RowSpec)
        options = self.env.options_type.model_validate(msgspec.json.decode(spec.options))
        row = decode_row(spec.row.values) if spec.row else {}
        return self._build(key, Setup(spec.task, spec.split, spec.seed, options, row))

    def _build(self, key: bytes, setup: Setup[Any]) -> CachedScenario:
        began = monotonic()
        scenario = CachedScenario(self.env.scenario(setup), monotonic() - began)
        self._scenarios.put(key, scenario)
        return scenario

    def _turn(self, state: Any, observation: Any, reward: float | None, metadata: dict[str, Any]) -> wire.Turn:
        if (type(state), type(observation), type(metadata)) != self._types:
            self._check_types(state, observation, metadata)
        stored = _finite(self._write_state(state, by_alias=True))
        shown = _finite(self._write_observation(observation, by_alias=True))
        extra = _encoded(metadata) if metadata else wire.EMPTY
        if self._state_hides_nan and b"null" in stored:
            self._read_state(stored)
        if len(stored) + len(shown) + len(extra) > wire.MAX_STATE_BYTES:
            _check_size("state", len(stored), wire.MAX_STATE_BYTES)
            _check_size("observation and metadata", len(shown) + len(extra), wire.MAX_OUTCOME_BYTES)
        return wire.Turn(Raw(stored), Raw(shown), reward, False, False, None, None, extra)

    def _check_types(self, *returned: object) -> None:
        if not all(map(isinstance, returned, self._types)):
            state, observation, _ = (each.__name__ for each in self._types)
            raise BrokenContract(f"it must return a {state}, a {observation} and a dict of metadata")

    def _grade(self, request: wire.GradeRequest, scenario: Any, state: Any) -> dict[str, Any]:
        grader = self.env.long_graders.get(request.grader)
        if grader is None:
            raise GradingFailed(f"{self.env.name} {self.env.version} has no grader {request.grader!r}")
        actions = [self._read_action(bytes(each)) for each in request.actions]
        verdict = grader.grade(Ending(scenario, state, actions))
        value = verdict.value
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
            raise GradingFailed(f"the grader returned {value!r}, which is not a number from 0 to 1")
        return {"value": float(value), "details": dict(verdict.details)}

    def _observation(self, stored: Raw, field: str) -> Any:
        try:
            return self.env.observation_type.model_validate_json(bytes(stored))
        except ValidationError as error:
            raise _invalid(field, error) from None

    def _render(self, form: str, stored: Raw, previous: Raw) -> Any:
        observation = self._observation(stored, "observations")
        if previous != _NULL and overrides(self.env, "text_since"):
            return self.env.text_since(self._observation(previous, "previous"), observation)
        if form == "text":
            return self.env.text(observation)
        if form == "features":
            return [_number("feature", each) for each in self.env.features(observation)]
        return [widget.model_dump(mode="json") for widget in self.env.view(observation)]


def _record_ending(turn: wire.Turn, outcome: Outcome[Any]) -> None:
    score = _number("score", outcome.score)
    if not 0 <= score <= 1 or outcome.success is None:
        raise BrokenContract(
            f"the last step needs a score from 0 to 1 and `success`, not {score} and {outcome.success}"
        )
    turn.done, turn.truncated, turn.score, turn.success = True, bool(outcome.truncated), score, bool(outcome.success)


def _encoded(metadata: dict[str, Any]) -> Raw:
    text = wire.encode(metadata)
    if b"null" in text:  # The encoder writes NaN as null.
        _finite(json.dumps(metadata, default=str, skipkeys=True).encode())
    return Raw(text)


def _finite(text: bytes) -> bytes:
    """Reject JSON that contains NaN or an infinity. The text is parsed only if one of those words occurs in it."""
    if text.find(b"NaN") >= 0 or text.find(b"Infinity") >= 0:
        try:
            msgspec.json.decode(text, type=Raw)
        except msgspec.DecodeError:
            raise BrokenContract("it returned NaN or an infinity, which cannot be stored") from None
    return text


def _number(name: str, value: object) -> float:
    if not isinstance(value, (float, Real)) or not math.isfinite(value):
        raise BrokenContract(f"the {name} is {value!r}, which is not a finite number")
    return float(value)


def _data(value: Any) -> wire.Data:
    payload = wire.encode(value)
    _check_size("answer", len(payload), wire.MAX_DATA_BYTES)
    return wire.Data(Raw(payload))


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise EnvhostError("too_large", f"the {what} would be {size:,} bytes, and the limit is {limit:,}; send less")


def _invalid(root: str, error: ValidationError) -> EnvhostError:
    problems = error.errors(include_url=False, include_input=False)[:10]
    named = (f"{'.'.join(map(str, (root, *each['loc'])))}: {each['msg']}" for each in problems)
    return EnvhostError("invalid", "; ".join(named))


def _failure(code: str, message: str, error: BaseException | None = None) -> wire.Failure:
    """Build a `Failure`. Secrets are hidden before the text is truncated, so that no partial secret remains."""
    hide = own_secrets().hide
    parts = [hide(part)[:_MAX_MESSAGE] for part in traceback.format_exception(error)] if error else []
    texts = hide(message)[:_MAX_MESSAGE], "".join(parts)[-wire.MAX_TRACEBACK_CHARS :]
    return wire.Failure(code, *(text.encode(errors="replace").decode() for text in texts))
