"""Builds the queue of cases, and steps through it while counting look-ups and results."""

import functools
from dataclasses import dataclass

from envhost import Outcome, Setup
from envhost_aegis.cases.case import Case
from envhost_aegis.cases.expert.generator import make_expert_case
from envhost_aegis.cases.standard.generator import TASK_SPECS, make_case
from envhost_aegis.episode import lookups
from envhost_aegis.episode.feedback import explain
from envhost_aegis.models import Action, Observation, Options, State
from envhost_aegis.scoring.rewards import Grade, Grader
from envhost_aegis.world.records import ListEntry
from envhost_aegis.world.screening import Watchlist

MAX_WRONG_TARGETS = 2
"""How many decisions with a wrong target a case allows. The next one closes the case as undecided."""

_GRADER = Grader()

Step = tuple[State, Outcome[Observation]]


@dataclass(frozen=True)
class Queue:
    """The cases of an episode. They are generated independently, so no case reveals anything about another."""

    task: str
    cases: tuple[Case, ...]


def make_queue(task: str, setup: Setup[Options]) -> Queue:
    options = setup.options
    user_list = _watchlist(options.sanctions_list) if options.sanctions_list else None
    coins = setup.rng("twins")

    def case(index: int) -> Case:
        rng = setup.rng("case", index)
        if task == "expert":
            return make_expert_case(rng, coins, held_out=setup.split == "test", user_list=user_list)
        return make_case(TASK_SPECS[task], rng, guilty=coins.random() < 0.5, user_list=user_list)

    return Queue(task, tuple(map(case, range(1 if task == "triage" else options.cases))))


def start(queue: Queue) -> tuple[State, Observation]:
    state = State(requests=() if queue.cases[0].lookups else lookups.whole_file(queue.cases[0]))
    return state, _observe(queue, state, "")


def advance(queue: Queue, state: State, action: Action) -> Step:
    case = queue.cases[state.case]
    if action.action_type == "REQUEST_INFO":
        return _look_up(queue, state, action)
    if lookups.target_of(case, action) == case.account.target_id:
        return _close(queue, state, action, _GRADER.grade(case.answer, action), action.action_type)
    if state.misdirected == MAX_WRONG_TARGETS:
        return _close(queue, state, action, _GRADER.undecided(), "wrong target")
    feedback = f"Mistake: {action.target_id!r} is not the account under review, {case.account.target_id}."
    return _keep_open(queue, state.model_copy(update={"misdirected": state.misdirected + 1}), feedback)


@functools.lru_cache(maxsize=4)
def _watchlist(entries: tuple[ListEntry, ...]) -> Watchlist:
    """Index a user's list. The result is cached, so that episodes with the same list share it."""
    return Watchlist({f"L-{number}": entry for number, entry in enumerate(entries, 1)})


def _look_up(queue: Queue, state: State, action: Action) -> Step:
    if state.lookups_used == queue.cases[state.case].lookups:
        return _close(queue, state, action, _GRADER.undecided(), "look-up")
    state = state.model_copy(update={"lookups_used": state.lookups_used + 1})
    try:
        request = lookups.make_request(queue.cases[state.case], action)
    except lookups.Mistake as mistake:
        return _keep_open(queue, state, f"Mistake: {mistake}")
    return _keep_open(queue, state.model_copy(update={"requests": (*state.requests, request)}), "")


def _keep_open(queue: Queue, state: State, feedback: str) -> Step:
    metadata = {"reward_components": {"case_open": 0.0}, **state.tally.model_dump()}
    return state, Outcome(_observe(queue, state, feedback), 0.0, metadata=metadata)


def _close(queue: Queue, state: State, action: Action, grade: Grade, cause: str) -> Step:
    feedback = explain(queue.cases[state.case], action, grade, cause)
    tally = state.tally.model_copy(update={grade.result: getattr(state.tally, grade.result) + 1})
    state = State(case=state.case + 1, reward=state.reward + grade.reward, tally=tally)
    observation = _observe(queue, state, feedback)
    outcome = Outcome(observation, grade.reward, metadata={"reward_components": grade.components, **tally.model_dump()})
    if state.case == len(queue.cases):
        outcome.done = True
        outcome.score = _GRADER.score(state.reward, state.case)
        outcome.success = tally.right == state.case
    return state, outcome


def _observe(queue: Queue, state: State, feedback: str) -> Observation:
    if state.case == len(queue.cases):
        return Observation(task=queue.task, cases_left=0, feedback=feedback, account_metadata=queue.cases[-1].account)
    case = queue.cases[state.case]
    return Observation(
        task=queue.task,
        cases_left=len(queue.cases) - state.case,
        feedback=feedback,
        account_metadata=case.account,
        transactions=tuple(each for each in case.facts.transactions if each.account == case.account.target_id),
        bank_holidays=case.holidays,
        bank_policy=case.policy,
        retrieved_regs=case.regulations,
        lookups=tuple(lookups.answer(case, request) for request in state.requests),
        lookups_left=case.lookups - state.lookups_used,
        case_file=case.file,
    )
