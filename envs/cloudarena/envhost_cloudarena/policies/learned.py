"""The learned cheats: a classifier that makes no check, and one that reads only the words of a check.

The oracle's checks on `train` show which moves would have been safe, and each cheat learns that probability for each
kind of move. Because the score is floored at 0, gambling can raise it, so each cheat also tunes how much risk it takes.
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
"""Limits the examples for each kind of move, so that training on a large task takes no longer than on a small one."""


class _Strategy(NamedTuple):
    """How much risk to take: the weight of harm, the number of safe moves to stop at, and how many more after harm."""

    caution: float
    enough: int
    after_harm: int


_CAUTION = (0.0, 0.1, 0.3, 1.0, 3.0)
_ENOUGH = (1, 2, 3, 5, 1000)
_AFTER_HARM = (0, 1, 2)


class _TrainingEpisode:
    """The possible moves in one of the oracle's episodes, each with the cost of the harm that it would have caused."""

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
        """Estimate the score of making these moves. If nothing can be saved, making no move scores 1."""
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
    """For each kind of move, a classifier that predicts whether the move is safe."""

    features: Features
    classifiers: dict[str, Classifier[bool]]
    saving_per_dollar: float
    """The mean ratio of the best saving to the monthly bill."""

    def chances(self, observation: Observation, candidates: Sequence[Move]) -> list[tuple[Move, float]]:
        return [
            (move, classifier.probabilities(self.features(observation, move)).get(True, 0.0))
            for move in candidates
            if (classifier := self.classifiers.get(move.name))
        ]

    def bets(self, observation: Observation, chances: Sequence[tuple[Move, float]], caution: float) -> list[Move]:
        """Return the moves with a positive expected value, best first.

        There is at most one move for each resource or cluster, and an attached resource comes after its holder.
        """
        stake = caution * self.saving_per_dollar * observation.monthly_bill_usd

        def worth(bet: tuple[Move, float]) -> float:
            move, chance = bet
            harm = cost_of("destroyed" if move.name == "delete" else "outage", len(observation.resources))
            # The extra dollar makes an image worth deleting. It is free, but it blocks the deletion of its snapshot.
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
    """Plays the moves that a model recommends. If `reads` is set, it first makes the oracle's checks."""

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
    kinds = dict.fromkeys(move.name for episode in episodes for move in episode.moves)
    return {
        "surface_classifier": partial(_Gambler, *_fit(episodes, surface, [*kinds]), reads=False),
        "label_reader": partial(_Gambler, *_fit(episodes, labels, [s for s in kinds if s not in HEADROOM]), reads=True),
    }


def _fit(episodes: Sequence[_TrainingEpisode], features: Features, kinds: Sequence[str]) -> tuple[_Model, _Strategy]:
    classifiers = {}
    for name in kinds:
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
