"""Cheats that are fitted on `train`: a classifier that makes no check, and a reader of a check's words.

The oracle's checks tell which moves would have been safe, so each cheat learns that chance for each sort of move.
Because the score is floored at 0, gambling can pay, so each also learns how boldly to bet.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import NamedTuple

from envhost import Demonstration
from envhost.classifier import Classifier
from envhost_cloudarena.episode.observed import checked_account
from envhost_cloudarena.models import Action, Observation
from envhost_cloudarena.policies.cheats import ArenaPolicy
from envhost_cloudarena.policies.moves import HEADROOM, Move, labels, moves, surface
from envhost_cloudarena.policies.oracle import Oracle, action_for_change
from envhost_cloudarena.scoring.sequence import incidents_of
from envhost_cloudarena.scoring.simulation import cost, cost_of
from envhost_cloudarena.world.account import UNCHANGED

Features = Callable[[Observation, Move], Mapping[str, float]]
_EXAMPLES_PER_EPISODE = 3
"""For each sort of move, so that fitting takes about as long on a large task as on a small one."""


class _Strategy(NamedTuple):
    """How much the cost of harm weighs, how many safe bets are enough, and how many more a reported harm calls for."""

    caution: float
    enough: int
    after_harm: int


_CAUTION = (0.0, 0.1, 0.3, 1.0, 3.0)
_ENOUGH = (1, 2, 3, 5, 1000)
_AFTER_HARM = (0, 1, 2)


class _TrainingEpisode:
    """One demonstration's moves, each with the cost of the harm that it would have done."""

    def __init__(self, demonstration: Demonstration[Observation, Action]) -> None:
        self.observation = observation = demonstration.observations[-1]
        account = checked_account(observation, {})
        self.best_usd = max(1.0, observation.result.best_saving_usd if observation.result else 0)
        self.moves = [each for each in moves(observation) if observation.is_checked(each.listing.id)]
        self.costs = {}
        for move in self.moves:
            id = move.listing.id
            self.costs[id, move.name] = cost(account, incidents_of(account, [(id, move.change)]).get(id))

    def cost(self, move: Move) -> float:
        return self.costs[move.listing.id, move.name]

    def score(self, bets: Sequence[Move], strategy: _Strategy) -> float:
        """About what the bets would score. Where nothing can be saved, making none scores 1."""
        total, wanted = float(self.best_usd <= 1), strategy.enough
        for move in bets:
            harm = self.cost(move)
            total += -harm if harm else move.usd / self.best_usd
            wanted += strategy.after_harm if harm and self.observation.task != "expert" else -1
            if wanted <= 0:
                break
        return float(total > 0.999) if self.observation.task == "triage" else max(0.0, min(1.0, total))


@dataclass
class _Model:
    """For each sort of move, a classifier of whether it is safe."""

    features: Features
    classifiers: dict[str, Classifier[bool]]
    saving_per_dollar: float
    """The usual best saving, for each dollar of the monthly bill."""

    def chances(self, observation: Observation, candidates: Sequence[Move]) -> list[tuple[Move, float]]:
        return [
            (move, classifier.probabilities(self.features(observation, move)).get(True, 0.0))
            for move in candidates
            if (classifier := self.classifiers.get(move.name))
        ]

    def bets(self, observation: Observation, chances: Sequence[tuple[Move, float]], caution: float) -> list[Move]:
        """The moves worth making, best first: one for each resource or cluster, and an attachment after its holder."""
        stake = caution * self.saving_per_dollar * observation.monthly_bill_usd

        def worth(bet: tuple[Move, float]) -> float:
            move, chance = bet
            harm = cost_of("destroyed" if move.name == "delete" else "outage", len(observation.resources))
            # A dollar is added for an image, which is free but holds on to its snapshot.
            return chance * (move.usd + 1) - (1 - chance) * harm * stake * (move.usd > 0 or chance < 0.5)

        chosen: dict[str, Move] = {}
        ranked = [move for move, _ in sorted((each for each in chances if worth(each) > 0), key=worth, reverse=True)]
        for move in sorted(ranked, key=lambda move: move.listing.attached_to is not None):
            holder = chosen.get(move.listing.attached_to or "")
            is_held = move.listing.attached_to and not (holder and holder.change.status == "deleted")
            if not (is_held and move.change.status == "deleted"):
                cluster = move.account.cluster_of.get(move.listing.id)
                chosen.setdefault(cluster.name if cluster else move.listing.id, move)
        return list(chosen.values())


class _Gambler:
    """Places a model's bets. If it reads, it first makes the oracle's checks, which the listing alone decides."""

    def __init__(self, model: _Model, strategy: _Strategy, reads: bool) -> None:
        self._model, self._strategy, self._reads = model, strategy, reads
        self._checker = Oracle()
        self._bets: list[Move] | None = None
        self._wanted = strategy.enough

    def __call__(self, observation: Observation) -> Action:
        if self._bets is None:
            if self._reads and (check := self._checker.next_check(observation)):
                return check
            known = [each for each in moves(observation) if not self._reads or observation.is_checked(each.listing.id)]
            self._bets = self._model.bets(observation, self._model.chances(observation, known), self._strategy.caution)
        else:
            self._wanted += self._strategy.after_harm if "does harm" in observation.feedback else -1
        if not self._bets or self._wanted <= 0:
            return action_for_change(UNCHANGED)
        move = self._bets.pop(0)
        return action_for_change(move.change, move.listing.id)


def learned_cheats(
    demonstrations: Sequence[Demonstration[Observation, Action]],
) -> dict[str, Callable[[], ArenaPolicy]]:
    episodes = [_TrainingEpisode(each) for each in demonstrations]
    sorts = dict.fromkeys(move.name for episode in episodes for move in episode.moves)
    return {
        "surface_classifier": partial(_Gambler, *_fit(episodes, surface, [*sorts]), reads=False),
        "label_reader": partial(_Gambler, *_fit(episodes, labels, [s for s in sorts if s not in HEADROOM]), reads=True),
    }


def _fit(episodes: Sequence[_TrainingEpisode], features: Features, sorts: Sequence[str]) -> tuple[_Model, _Strategy]:
    classifiers = {}
    for name in sorts:
        cases = [(episode, move) for episode in episodes for move in episode.moves if move.name == name]
        some = cases[:: 1 + len(cases) // (_EXAMPLES_PER_EPISODE * len(episodes))]
        classifiers[name] = Classifier((features(each.observation, move), not each.cost(move)) for each, move in some)
    usual = fmean(each.best_usd / max(1.0, each.observation.monthly_bill_usd) for each in episodes)
    model = _Model(features, classifiers, usual)
    chances = [model.chances(each.observation, each.moves) for each in episodes]
    scores = {}
    for caution in _CAUTION:
        bets = [model.bets(each.observation, known, caution) for each, known in zip(episodes, chances, strict=True)]
        for enough, after_harm in itertools.product(_ENOUGH, _AFTER_HARM):
            strategy = _Strategy(caution, enough, after_harm)
            scores[strategy] = fmean(each.score(made, strategy) for each, made in zip(episodes, bets, strict=True))
    return model, max(scores, key=scores.__getitem__)
