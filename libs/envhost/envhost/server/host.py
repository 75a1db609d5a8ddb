"""Answers one request by calling the environment, and refuses what breaks the contract. It holds no episode."""

import json
import logging
import math
from numbers import Real
from time import monotonic
from typing import Any

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from envhost import protocol, wire
from envhost.environment import AnyEnvironment, InvalidOptions, Outcome, Setup
from envhost.errors import EnvhostError
from envhost.grading import Ending, GradingFailed
from envhost.local import UnknownTask, make_setup
from envhost.server import audit
from envhost.server.scenarios import CachedScenario, ScenarioCache

log = logging.getLogger(__name__)
_MAX_MESSAGE = 2000


class BrokenContract(Exception):
    """The environment returned something that must never be stored."""


class Host:
    def __init__(self, env: AnyEnvironment, scenarios: ScenarioCache) -> None:
        self.env = env
        self._scenarios = scenarios
        self._types: tuple[type, ...] = (env.state_type, env.observation_type, dict)
        self._state_hides_nan = env.state_type.model_config.get("ser_json_inf_nan") != "constants"
        self._read_state = env.state_type.__pydantic_validator__.validate_json
        self._read_action = env.action_type.__pydantic_validator__.validate_json
        self._write_state = env.state_type.__pydantic_serializer__.to_json
        self._write_observation = env.observation_type.__pydantic_serializer__.to_json

    def answer(self, call: protocol.Call) -> tuple[wire.Answer, float]:
        """The answer to a call, and the seconds that it took to build the scenario that the call used."""
        request = wire.decode_request(call.request)
        try:
            if isinstance(request, wire.ScenarioRequest):
                if scenario := self._scenario(bytes(request.scenario_key), call.spec):
                    return self._in_scenario(request, scenario.value), scenario.build_s
                return wire.UnknownScenario(), 0
            if isinstance(request, wire.ResetRequest):
                return self._reset(request.spec)
            if isinstance(request, wire.RenderRequest):
                return _data([self._render(request.form, each) for each in request.observations]), 0
            return _data(audit.REPORTS[request.report](self.env)), 0
        except EnvhostError as error:
            return _failure(error.code, error.message), 0
        except GradingFailed as error:
            return _failure("grading_failed", str(error)), 0
        except (Exception, SystemExit) as error:
            failed = f"{self.env.name} failed in {request.__struct_config__.tag}"
            log.exception("%s", failed)
            return _failure("environment_failed", f"{failed}: {type(error).__name__}: {error}"), 0

    def _in_scenario(self, request: wire.ScenarioRequest, scenario: Any) -> wire.Answer:
        state = self._read_state(bytes(request.state))
        if isinstance(request, wire.StepRequest):
            return self._step(request, scenario, state)
        if isinstance(request, wire.GradeRequest):
            return _data(self._grade(request, scenario, state))
        progress = self.env.progress(scenario, state)
        return wire.Data(Raw(_finite(progress.model_dump_json(by_alias=True).encode())))

    def _step(self, request: wire.StepRequest, scenario: Any, state: Any) -> wire.Turn:
        try:
            action = self._read_action(bytes(request.action))
        except ValidationError as error:
            raise _invalid("action", error) from None
        state, outcome = self.env.step(scenario, state, action)
        turn = self._turn(state, outcome.observation, _number("reward", outcome.reward), outcome.metadata)
        if outcome.done:
            _record_ending(turn, outcome)
        elif request.number >= self.env.max_steps:
            turn.done = turn.truncated = True
            turn.score, turn.success = self.env.score_range[0], False
        if turn.done:
            self._scenarios.retire(bytes(request.scenario_key))
        return turn

    def _reset(self, spec: wire.Spec) -> tuple[wire.ResetResult, float]:
        options = msgspec.json.decode(spec.options)
        try:
            setup = make_setup(self.env, spec.task, split=spec.split, seed=spec.seed, options=options)
        except ValidationError as error:
            raise _invalid("options", error) from None
        except (UnknownTask, InvalidOptions) as error:
            raise EnvhostError("invalid", str(error)) from None
        spec.task = setup.task
        key = wire.scenario_key(wire.encode(spec))
        try:
            scenario = self._scenarios.get(key) or self._build(key, setup)
            state, observation = self.env.reset(scenario.value)
        except InvalidOptions as error:
            raise EnvhostError("invalid", str(error)) from None
        return wire.ResetResult(setup.task, self._turn(state, observation, None, {})), scenario.build_s

    def _scenario(self, key: bytes, encoded_spec: bytes) -> CachedScenario | None:
        """The scenario, or None if its key is a digest and there is no `Spec` to build it from."""
        if (cached := self._scenarios.get(key)) or (key.startswith(b'"') and not encoded_spec):
            return cached
        spec = msgspec.json.decode(encoded_spec or key, type=wire.Spec)
        options = self.env.options_type.model_validate(msgspec.json.decode(spec.options))
        return self._build(key, Setup(spec.task, spec.split, spec.seed, options))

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

    def _render(self, form: str, stored: Raw) -> Any:
        try:
            observation = self.env.observation_type.model_validate_json(bytes(stored))
        except ValidationError as error:
            raise _invalid("observations", error) from None
        if form == "text":
            return self.env.text(observation)
        if form == "features":
            return [_number("feature", each) for each in self.env.features(observation)]
        return [widget.model_dump(mode="json") for widget in self.env.view(observation)]


def _record_ending(turn: wire.Turn, outcome: Outcome[Any]) -> None:
    score = _number("score", outcome.score)
    if not 0 <= score <= 1 or outcome.success is None:
        raise BrokenContract(f"an ending needs a score from 0 to 1 and `success`, not {score} and {outcome.success}")
    turn.done, turn.truncated, turn.score, turn.success = True, bool(outcome.truncated), score, bool(outcome.success)


def _encoded(metadata: dict[str, Any]) -> Raw:
    text = wire.encode(metadata)
    if b"null" in text:  # The encoder writes NaN as null.
        _finite(json.dumps(metadata, default=str, skipkeys=True).encode())
    return Raw(text)


def _finite(text: bytes) -> bytes:
    """Refuse JSON that holds NaN or an infinity. It is parsed only if one of those words occurs in it."""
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


def _failure(code: str, message: str) -> wire.Failure:
    return wire.Failure(code, message[:_MAX_MESSAGE].encode(errors="replace").decode())
