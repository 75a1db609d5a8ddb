"""The learned cheats, which are trained on the oracle's episodes. One guesses who is listed, the other the decision."""

import itertools
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from envhost import Demonstration
from envhost.classifier import Classifier
from envhost_aegis.episode.dossier import Dossier
from envhost_aegis.models import Action, Observation
from envhost_aegis.policies.cheats import AegisPolicy
from envhost_aegis.policies.expert import Review
from envhost_aegis.policies.oracle import decide, lookups_needed, next_lookup
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.scoring.rewards import Grader
from envhost_aegis.world import regulations as regs
from envhost_aegis.world.records import Transaction, WireMessage
from envhost_aegis.world.rules import BLOCKING_BASIS_POINTS, blocked_parties

_WORD = re.compile(r"[a-z]{4,}")
_GRADER = Grader()

Decided = tuple[Observation, Action]
"""A case after all its look-ups, and the oracle's decision on it."""


def learned_cheats(
    demonstrations: Sequence[Demonstration[Observation, Action]],
) -> dict[str, Callable[[], AegisPolicy]]:
    """Train the cheats. The shape reader is included only for `hard` and `expert`, where owners must be screened."""
    decided = [
        (observation, action)
        for each in demonstrations
        for observation, action in zip(each.observations, each.actions, strict=False)
        if action.action_type != "REQUEST_INFO"
    ]
    players: dict[str, AegisPolicy] = {"surface_classifier": SurfaceClassifier(decided)}
    if decided[0][0].task in ("hard", "expert"):
        players["shape_reader"] = ShapeReader(decided)
    return {name: _as_factory(player) for name, player in players.items()}


def _as_factory(player: AegisPolicy) -> Callable[[], AegisPolicy]:
    return lambda: player


class OwnershipGraph:
    """The stakes in the customer, its ultimate owners, and those owners that screenings have shown to be listed."""

    def __init__(self, observation: Observation) -> None:
        if file := observation.case_file:
            review = Review(observation, file)
            self.customer, self.stakes = file.customer_id, review.stakes
            self.owners, self.listed = review.owners_to_screen(), review.listed()
        else:
            dossier = Dossier(observation)
            self.customer = next(each.id for each in dossier.parties.values() if each.role == "customer")
            self.stakes = list(dossier.stakes.values())
            self.owners = [each.id for each in dossier.to_screen()]
            self.listed = [each.id for each in dossier.to_screen() if dossier.matches(each)]
        self._holdings = [each.holding for each in self.stakes]

    def ways(self) -> list[tuple[str, ...]]:
        """Return every subset of the owners, since any of them could be the listed ones."""
        return [way for size in range(len(self.owners) + 1) for way in itertools.combinations(self.owners, size)]

    def proof(self, listed: Sequence[str]) -> tuple[str, ...]:
        """Return the ids of the stakes that block the customer if these owners are listed, or an empty tuple."""
        blocked = blocked_parties(listed, self._holdings)
        held = (each for each in self.stakes if each.company == self.customer and each.owner in blocked)
        return tuple(each.id for each in held if each.percent) if self.customer in blocked else ()

    def shape(self, listed: Sequence[str]) -> Counter[str]:
        """Return features of the graph if these owners are listed: their positions, and the distance from 50%."""
        blocked, held = blocked_parties(listed, self._holdings), Counter[str]()
        for each in self._holdings:
            held[each.company] += each.basis_points * (each.owner in blocked)
        gap = min(abs(total - BLOCKING_BASIS_POINTS) for total in held.values())
        outcome = self.customer in blocked
        features = Counter([f"{len(listed)} listed", f"gap {(gap // 10).bit_length()} {outcome}"])
        for owner in self.owners:
            places = sorted(each.company == self.customer for each in self._holdings if each.owner == owner)
            features[f"{owner in listed} {places}"] += 1
            if owner in listed:
                features[f"size {max(each.percent for each in self.stakes if each.owner == owner) // 20}"] += 1
        features[f"{len(blocked) - len(listed)} of {len(held)} companies"] = 1
        return features


class ShapeReader:
    """Guesses who is listed from the ownership graph, without screening. It applies other rules as the oracle does.

    Its classifier learns to tell the true set of listed owners from random sets. The odds that it gives a set are
    therefore proportional to the probability of that set.
    """

    def __init__(self, decided: Sequence[Decided]) -> None:
        rng, examples = random.Random(0), []
        for graph in (OwnershipGraph(observation) for observation, _ in decided):
            examples += [(graph.shape(graph.listed), True), (graph.shape(rng.choice(graph.ways())), False)]
        self._is_true = Classifier(examples)

    def __call__(self, observation: Observation) -> Action:
        for lookup in lookups_needed(observation):
            if lookup.topic != "screening":
                return lookup
        graph, otherwise = OwnershipGraph(observation), decide(observation)
        odds: dict[tuple[str, ...], float] = defaultdict(float)
        for way in graph.ways():
            chances = self._is_true.probabilities(graph.shape(way))
            odds[graph.proof(way)] += chances[True] / chances[False]
        clear = odds.pop((), 0.0)
        # Compared with a correct decision, a false alarm loses 2 and a missed case loses 6, so the odds count three
        # times against APPROVE. Confusing FLAG and BLOCK loses the same in either direction.
        if sum(odds.values()) * (3 if otherwise.action_type == "APPROVE" else 1) <= clear:
            return otherwise
        evidence = list(max(odds, key=odds.__getitem__))
        return Action(action_type="BLOCK", regulation_citation=regs.FIFTY_PERCENT.citation, evidence=evidence)


class SurfaceClassifier:
    """Makes the oracle's look-ups, then predicts the decision from surface features without comparing any records."""

    def __init__(self, decided: Sequence[Decided]) -> None:
        self._answer = Classifier((surface_features(observation), _answer(action)) for observation, action in decided)

    def __call__(self, observation: Observation) -> Action:
        if lookup := next_lookup(observation):
            return lookup
        chances = self._answer.probabilities(surface_features(observation))
        guesses = [Action(action_type=each.decision, regulation_citation=each.rule) for each in chances]
        best = max(guesses, key=lambda guess: sum(p * _GRADER.grade(a, guess).reward for a, p in chances.items()))
        return best.model_copy(update={"evidence": _likely_evidence(observation, best.regulation_citation)})


def _answer(action: Action) -> Answer:
    decision = "APPROVE" if action.action_type == "REQUEST_INFO" else action.action_type
    return Answer(decision, action.regulation_citation or "", frozenset({"unknown"}))


def surface_features(observation: Observation) -> dict[str, float]:
    """Return counts of labels, sizes and words. The square root keeps large counts from dominating."""
    return {name: math.sqrt(count) / 2 for name, count in Counter(_labels(observation)).items()}


def _labels(observation: Observation) -> Iterator[str]:
    dossier, lookups = Dossier(observation), observation.lookups
    yield f"{observation.lookups_left} look-ups left"
    for each in dossier.transactions.values():
        yield f"{each.kind} {min(each.amount // 3_000, 4)}"
    for hit in (each for lookup in lookups for each in lookup.candidates):
        yield f"hit {hit.score == 100} {hit.weak_alias} {bool(hit.birth_dates)}"
    yield from (f"stake {each.percent // 25}" for each in dossier.stakes.values())
    wires: list[Transaction | WireMessage] = [t for t in observation.transactions if t.sender_name or t.sender_account]
    wires += [each for lookup in lookups for each in lookup.wire_messages]
    for wire in wires:
        details = wire.sender_name, wire.sender_address, wire.sender_account
        yield f"sender {all(each and not each.isupper() for each in details)}"
    corrections = [each for lookup in lookups for each in lookup.corrections]
    yield from (f"correction {each.field} {each.value.isupper()}" for each in corrections)
    for note in dossier.notes.values():
        yield from _WORD.findall(note.text)


def _likely_evidence(observation: Observation, rule: str | None) -> list[str]:
    dossier = Dossier(observation)
    if rule == regs.LISTED_PARTY.citation:
        hits = [each for lookup in observation.lookups for each in lookup.candidates if not each.weak_alias]
        return [each.id for each in hits if each.score == 100][:1]
    if rule == regs.FIFTY_PERCENT.citation:
        return [each.id for each in sorted(dossier.stakes.values(), key=lambda each: -each.percent)][:1]
    if rule == regs.FUNDS_TRANSFER.citation:
        return [each.id for each in observation.transactions if each.kind == "wire_in"][:1]
    kind = "check" if rule == regs.SUSPICIOUS_ACTIVITY.citation else "cash"
    noted = {each for note in dossier.notes.values() for each in note.about}
    is_noted = rule != regs.CASH_REPORT.citation
    found = [each for each in observation.transactions if each.kind.startswith(kind) and (each.id in noted) == is_noted]
    return [each.id for each in found[: None if is_noted else 1]]
