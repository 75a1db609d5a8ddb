"""A small classifier for learned cheats. It is plain Python, so that no image needs a numerical library."""

import math
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

LabelT = TypeVar("LabelT", bound=Hashable)
Features = Mapping[str, float]

_EPOCHS = 8
_LEARNING_RATE = 0.3
_INTERCEPT = "\0intercept"


class Classifier(Generic[LabelT]):
    """A multinomial logistic regression on named features, for writing learned cheats.

    The constructor fits the model with AdaGrad. The same examples always produce the same model.

    Args:
        examples: Pairs of features and a label. The features map names to values, which should be between about -1
            and 1. A feature that is missing from an example is 0.

    Raises:
        ValueError: If there are no examples.

    Example:
        ```python
        classifier = Classifier([({"urgent": 1}, "BLOCK"), ({"routine": 1}, "APPROVE")])
        assert classifier.predict({"urgent": 1}) == "BLOCK"
        ```
    """

    def __init__(self, examples: Iterable[tuple[Features, LabelT]]) -> None:
        rows = list(examples)
        if not rows:
            raise ValueError("a classifier needs at least one example")
        self._labels = list(dict.fromkeys(label for _, label in rows))
        self._weights: dict[str, list[float]] = {}
        squares: dict[str, list[float]] = defaultdict(lambda: [1e-8] * len(self._labels))
        rng = random.Random(0)
        for _ in range(_EPOCHS):
            for features, label in rng.sample(rows, len(rows)):
                errors = [share - (each == label) for each, share in self.probabilities(features).items()]
                for name, value in {**features, _INTERCEPT: 1.0}.items():
                    weights, sums = self._weights.setdefault(name, [0.0] * len(errors)), squares[name]
                    for index, error in enumerate(errors):
                        sums[index] += (error * value) ** 2
                        weights[index] -= _LEARNING_RATE * error * value / math.sqrt(sums[index])

    def probabilities(self, features: Features) -> dict[LabelT, float]:
        """Estimate the probability of each label.

        Args:
            features: Values by name. A feature that was in no example is ignored.

        Returns:
            The probability of each label that occurs in the examples.
        """
        logits = [0.0] * len(self._labels)
        for name, value in {**features, _INTERCEPT: 1.0}.items():
            for index, weight in enumerate(self._weights.get(name, ())):
                logits[index] += weight * value
        highest = max(logits)
        odds = [math.exp(logit - highest) for logit in logits]
        total = sum(odds)
        return {label: each / total for label, each in zip(self._labels, odds, strict=True)}

    def predict(self, features: Features) -> LabelT:
        """Predict a label.

        Args:
            features: Values by name. A feature that was in no example is ignored.

        Returns:
            The most probable label.
        """
        probabilities = self.probabilities(features)
        return max(probabilities, key=probabilities.__getitem__)
