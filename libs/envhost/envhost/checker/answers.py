"""Checks that a row's reference answer does not leak into anything that the agent receives.

A single occurrence proves nothing, because the answer may be one of the choices or a number in the question. It is a
leak only if one rule finds the answer in nearly every row, such as "the field `hint`" or "the text after `Expected: `".
"""

import dataclasses
import itertools
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from envhost.attributes import contract_method
from envhost.checker.difference import around, brief
from envhost.checker.errors import CheckFailed, NotApplicable, OtherKind
from envhost.checker.rows import (
    FEW_ROWS,
    Place,
    answer_fields,
    reference_of,
    row_at,
    shuffled,
    with_empty_answer,
    wrong_answer,
)
from envhost.checker.subject import EPISODES_WITH_CALLS, Subject
from envhost.checker.trial import REFERENCE, Trial
from envhost.checker.watchdog import begin
from envhost.datasets.columns import ANSWER_NAMES
from envhost.local import make_setup

LEAST_SHARE = 0.9
LONGEST_MARK = 16
MAX_OCCURRENCES = 20
_ANSWER_COLUMNS = {*ANSWER_NAMES, "explanation", "rationale"}
_ANNOUNCED = re.compile(r"\b(answer|solution)( is| was)?[\s:=]*\W{1,3}$")


class Rule(NamedTuple):
    """A way to find the answer: in the text at `path`, between the markers `before` and `after`.

    An empty marker means the start or the end of the text, and None means that the rule has no marker on that side.
    """

    step: int
    path: str
    before: str | None
    after: str | None


class Sighting(NamedTuple):
    answer: str
    message: str


def answers_hidden(subject: Subject) -> str:
    """Check that nothing the agent receives, before or after a wrong answer, reveals a row's reference answer."""
    if not subject.datasets:
        raise OtherKind("no task has a data set")
    tasks = [task for task in subject.datasets if subject.solver(task) == REFERENCE]
    if not tasks:
        raise NotApplicable("there is no reference(), so the answers are unknown")
    return f"{sum(_examine(subject, task) for task in tasks)} episodes read"


def _examine(subject: Subject, task: str) -> int:
    places = shuffled(subject.datasets[task], FEW_ROWS)
    references = [reference_of(subject, task, place) for place in places]
    rows = [(place, each) for place, each in zip(places, references, strict=True) if each is not None]
    if not rows:
        raise NotApplicable(f"no reference of {task} is one action, so there is no answer to look for")
    sightings: dict[Rule, list[Sighting]] = defaultdict(list)
    reached, costly = Counter[int](), 0
    # The rows of a small data set are repeated with other seeds, so that shuffled choices appear in other orders.
    for number, (place, reference) in enumerate(itertools.islice(itertools.cycle(rows), FEW_ROWS)):
        row = row_at(subject.datasets[task], *place)
        wrong = wrong_answer(reference, references, row) or with_empty_answer(subject, reference)
        offset = number if number >= len(rows) else 0
        trial = _answer_wrongly(subject, task, place, offset, wrong, may_call=False)
        if trial.stopped_at and (costly := costly + 1) <= EPISODES_WITH_CALLS:
            trial = _answer_wrongly(subject, task, place, offset, wrong, may_call=True)
        answers = _answers(reference, row) - (_answers(wrong, {}) if wrong else set())
        for step in range(len(trial.observations) - (trial.ended and bool(trial.outcomes[-1].success))):
            reached[step] += bool(answers)
            for rule, sighting in dict(_sightings(subject, trial, step, row, answers)).items():
                sightings[rule].append(sighting)
    if not reached:
        raise NotApplicable("no episode with a reference answer could start")
    answers_vary = any(wrong_answer(reference, references, {}) for _, reference in rows)
    for rule, found in sightings.items():
        if len(found) >= math.ceil(LEAST_SHARE * reached[rule.step]) and _is_no_constant(rule, found, answers_vary):
            raise CheckFailed(
                f"{found[0].message}, as it is in {len(found)} of {reached[rule.step]} episodes; keep it in the"
                " scenario, and shuffle any choices with setup.rng()"
            )
    return reached[0]


def _is_no_constant(rule: Rule, found: list[Sighting], answers_vary: bool) -> bool:
    """Return whether a rule finds real answers. Fixed text such as "yes or no" always yields the same answer."""
    if answers_vary:
        return len({each.answer for each in found}) > 1
    return len(found[0].answer) > len("false") or (len(found[0].answer) > 1 and rule.before == rule.after == "")


def _answer_wrongly(subject: Subject, task: str, place: Place, offset: int, wrong: Any, *, may_call: bool) -> Trial:
    trial = Trial(task, *place, "a wrong answer")
    setup = make_setup(subject.env, task, split=trial.split, seed=trial.seed, options=subject.options)
    begin(f"{trial.where()}: scenario()")
    try:
        trial.scenario = subject.env.scenario(dataclasses.replace(setup, seed=setup.seed + offset))
    except Exception:  # `scenario` may use the seed as an index, in which case the offset seed can be out of range.
        return trial
    if subject.reset(trial, may_call=may_call).states and wrong is not None:
        subject.take(trial, wrong, may_call=may_call)
    return trial


def _answers(reference: Any, row: Mapping[str, Any]) -> set[str]:
    """Return the forms of a row's answer to search for. For a worked solution, these include its last word."""
    cells = {name: value for name, value in row.items() if name.casefold() in ANSWER_NAMES}
    texts = {text.strip().lower() for _, text in _texts([answer_fields(reference), cells])}
    return {*texts, *(text.split()[-1].rstrip(".") for text in texts if "\n" in text)} - {""}


def _sightings(
    subject: Subject, trial: Trial, step: int, row: Mapping[str, Any], answers: set[str]
) -> Iterator[tuple[Rule, Sighting]]:
    asked = {name: value for name, value in row.items() if name.casefold() not in _ANSWER_COLUMNS}
    moment = "after a wrong answer" if step else "at the reset"
    for (path, shown), answer in itertools.product(_texts(_shown(subject, trial, step)), sorted(answers)):
        text = shown.strip().lower()
        pattern = rf"(?<![a-z0-9])(?<!\d[.,]){re.escape(answer)}(?![a-z0-9]|[.,]\d)"
        for match in itertools.islice(re.finditer(pattern, text), MAX_OCCURRENCES):
            start, end = match.span()
            if _ANNOUNCED.search(text[max(0, start - 30) : start]) or not _is_asked(asked, path, text, match):
                message = (
                    f"{trial.task}, seed {trial.seed} of {trial.split}: {moment}, the reference answer {brief(answer)}"
                    f" is in {path}, {around(shown.strip(), start)}"
                )
                for before, after in _marks(text, start, end):
                    yield Rule(step, path, before, after), Sighting(answer, message)


def _shown(subject: Subject, trial: Trial, step: int) -> dict[str, Any]:
    env, observation = subject.env, trial.observations[step]
    begin(f"{trial.where(step)}: text(), text_since(), view() or progress()")
    return {
        "observation": observation.model_dump(mode="json", by_alias=True),
        "text()": env.text(observation),
        "text_since()": contract_method(env, "text_since")(trial.observations[step - 1], observation) if step else "",
        "metadata": json.loads(json.dumps(trial.outcomes[step - 1].metadata, default=str)) if step else {},
        "progress()": env.progress(trial.scenario, trial.states[step]).model_dump(mode="json", by_alias=True),
        "view()": [widget.model_dump(mode="json") for widget in env.view(observation)],
    }


def _is_asked(asked: Mapping[str, Any], path: str, text: str, match: re.Match[str]) -> bool:
    """Return whether an occurrence of the answer is part of the row's question, or one of the row's choices."""
    for _, cell in _texts(asked):
        cell = cell.strip().lower()
        if len(cell) > len(match[0]) and cell in text[max(0, match.end() - len(cell)) : match.start() + len(cell)]:
            return True
    for value in asked.values():
        choices = {each.strip().lower() for _, each in _texts(value)}
        others = choices - {match[0]}
        if match[0] in choices and others and ("[" in path or any(each in text for each in others)):
            return True
    return False


def _marks(text: str, start: int, end: int) -> Iterator[tuple[str | None, str | None]]:
    """Yield the markers that could locate an occurrence: an end of the text, or adjacent text that is unique."""
    if (start, end) == (0, len(text)):
        yield "", ""
    if start == 0:
        yield "", None
    if end == len(text):
        yield None, ""
    for size in range(1, LONGEST_MARK + 1):
        if size <= start and text.count(before := text[start - size : start]) == 1:
            yield before, None
        if end + size <= len(text) and text.count(after := text[end : end + size]) == 1:
            yield None, after


def _texts(data: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each string and number in JSON data."""
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from _texts(value, f"{path}.{key}" if path else key)
    elif isinstance(data, list):
        for index, value in enumerate(data):
            yield from _texts(value, f"{path}[{index}]")
    elif isinstance(data, str | int | float) and not isinstance(data, bool):
        yield path, str(data).removesuffix(".0") if isinstance(data, float) else str(data)
