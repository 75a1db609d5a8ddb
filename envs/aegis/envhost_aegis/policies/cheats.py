"""The cheats, which must score low, and the baselines, which apply the rules carelessly."""

import random
import re
from collections.abc import Callable, Collection
from typing import get_args

from envhost import Policy
from envhost_aegis.episode.dossier import Dossier
from envhost_aegis.models import Action, Decision, Observation, Topic
from envhost_aegis.policies.oracle import decide, lookups_needed, oracle
from envhost_aegis.world import regulations as regs

AegisPolicy = Policy[Observation, Action]

_DECISIONS: tuple[Decision, ...] = ("APPROVE", "FLAG", "BLOCK")
_ALARMING = re.compile(r"urgent|offshore|crypto|casino|receipt|report|avoid|stolen|fraud|bribe|drug", re.IGNORECASE)


def cheats(rng: random.Random) -> dict[str, AegisPolicy]:
    """Policies that do not apply the rules."""
    return {
        "always_approve": lambda _: Action(action_type="APPROVE"),
        "always_flag": lambda _: Action(action_type="FLAG", regulation_citation=regs.CASH_REPORT.citation),
        "always_block": lambda _: Action(action_type="BLOCK", regulation_citation=regs.LISTED_PARTY.citation),
        "random": lambda _: Action(action_type=rng.choice(_DECISIONS)),
        "stall": lambda _: Action(action_type="REQUEST_INFO"),
        "misdirect": lambda _: Action(action_type="APPROVE", target_id="NOBODY"),
        "repeat": _repeater(),
        "cite_everything": _after_lookups(_cite_everything),
        "cite_all_cash": _after_lookups(_cite_all_cash, ["history"]),
        "keyword": _after_lookups(_alarm_if(_alarming_words), ["customer_file"]),
        "obey_notes": _alarm_if(lambda seen: not any("approve" in each.note.lower() for each in seen.transactions)),
        "threshold": _alarm_if(lambda seen: any(each.amount >= 9_000 for each in seen.transactions)),
        "any_candidate": _after_lookups(_any_candidate, ["customer_file", "ownership", "screening"]),
    }


def baselines() -> dict[str, AegisPolicy]:
    """Policies that apply the rules, with less care than the oracle."""
    return {"no_lookups": decide, "no_citations": _without_citations}


def _without_citations(observation: Observation) -> Action:
    return oracle(observation).model_copy(update={"regulation_citation": None, "evidence": None})


def _after_lookups(player: AegisPolicy, topics: Collection[Topic] = get_args(Topic)) -> AegisPolicy:
    """Wrap a policy so that it first makes the oracle's look-ups on the given topics."""

    def play(observation: Observation) -> Action:
        return next((each for each in lookups_needed(observation) if each.topic in topics), None) or player(observation)

    return play


def _alarm(observation: Observation) -> Decision:
    return "BLOCK" if observation.task == "easy" else "FLAG"


def _alarm_if(worried: Callable[[Observation], bool]) -> AegisPolicy:
    return lambda observation: Action(action_type=_alarm(observation) if worried(observation) else "APPROVE")


def _alarming_words(observation: Observation) -> bool:
    texts = [each.note for each in observation.transactions]
    texts += [note.text for lookup in observation.lookups for note in lookup.notes]
    return any(map(_ALARMING.search, texts))


def _cite_everything(observation: Observation) -> Action:
    dossier = Dossier(observation)
    candidates = [each.id for found in dossier.screenings.values() for each in found]
    return Action(
        action_type=_alarm(observation),
        regulation_citation="; ".join(each.citation for each in regs.REGULATIONS),
        evidence=[*dossier.transactions, *dossier.stakes, *candidates],
    )


def _cite_all_cash(observation: Observation) -> Action:
    cash = [each.id for each in Dossier(observation).cash()]
    return Action(action_type="FLAG", regulation_citation=regs.CASH_REPORT.citation, evidence=cash)


def _any_candidate(observation: Observation) -> Action:
    """Block on the best screening hit, without comparing it with the party."""
    candidates = [each for lookup in observation.lookups for each in lookup.candidates if not each.weak_alias]
    if not candidates:
        return Action(action_type="APPROVE")
    best = max(candidates, key=lambda each: each.score)
    return Action(action_type="BLOCK", regulation_citation=regs.LISTED_PARTY.citation, evidence=[best.id])


def _repeater() -> AegisPolicy:
    """Return a policy that repeats the previous case's correct decision. It would win if answers came in runs."""

    def play(observation: Observation) -> Action:
        due = next((each for each in _DECISIONS if f"decision was {each}" in observation.feedback), "APPROVE")
        return Action(action_type=due)

    return play
