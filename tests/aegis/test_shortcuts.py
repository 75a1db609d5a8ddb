"""What should not matter does not: classifiers that see only that do no better than the base rate."""

import math
import re
from collections import Counter

import pytest

from envhost_aegis.episode.dossier import Dossier
from tests.aegis.desk import ENV, TWINNED, Desk

pytestmark = pytest.mark.slow

CASES = 1000


def irrelevant(task, seed):
    """The features and the label of one case, after a full review."""
    desk = Desk.of(task, seed, cases=1)
    first, seen = desk.seen, desk.review().seen
    dossier, account = Dossier(seen), seen.account_metadata
    features = Counter(
        first_json=len(first.model_dump_json()),
        json=len(seen.model_dump_json()),
        text=len(ENV.text(seen)),
        transactions=len(seen.transactions),
        history=len(dossier.transactions),
        parties=len(dossier.parties),
        stakes=len(dossier.stakes),
        notes=sum(len(each.text) for each in dossier.notes.values()),
        holder=len(account.holder),
        age=account.age_days,
    )
    features[f"product {account.tier}"] = 1
    for record_id in re.findall(r"\b[A-Z]-[A-Z]{5}\b", seen.model_dump_json()):
        features.update(f"id {record_id[0]} {letter}" for letter in record_id[2:])
    for place, each in enumerate(seen.transactions):
        features.update([f"order {place} {each.kind}", *(f"note {word}" for word in each.note.lower().split())])
    features.update(f"rule {place} {each.citation}" for place, each in enumerate(seen.retrieved_regs))
    features.update(f"name {letter}" for party in dossier.parties.values() for letter in party.name)
    return features, desk.case.answer.decision != "APPROVE"


def best_accuracy(rows, labels):
    """The better of a linear model and a forest, trained on the first half and tried on the second."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.preprocessing import scale

    table = scale(DictVectorizer(sparse=False).fit_transform(rows))
    models = RidgeClassifier(alpha=100), RandomForestClassifier(25, min_samples_leaf=5, random_state=0)
    return max(each.fit(table[:CASES], labels[:CASES]).score(table[CASES:], labels[CASES:]) for each in models)


@pytest.mark.parametrize("task", TWINNED)
def test_what_should_not_matter_predicts_nothing(task):
    rows, labels = zip(*(irrelevant(task, seed) for seed in range(2 * CASES)), strict=True)
    base_rate = max(Counter(labels[CASES:]).values()) / CASES
    limit = base_rate + 3 * math.sqrt(0.25 / CASES)
    found = best_accuracy(rows, labels)
    print(f"{task}: accuracy {found:.3f}, base rate {base_rate:.3f}")
    assert found <= limit

    leaky = [
        {**row, "note hint": label and seed % 3 == 0}
        for seed, (row, label) in enumerate(zip(rows, labels, strict=True))
    ]
    assert best_accuracy(leaky, labels) > limit, "a word in a third of the bad cases must be noticed"
