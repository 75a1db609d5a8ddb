import pytest

from envhost_aegis.models import Action
from envhost_aegis.policies.oracle import decide
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.scoring.rewards import Grader
from envhost_aegis.world import regulations as regs
from tests.aegis.desk import TWINNED, Desk, twins

STRUCTURED = Answer(
    "FLAG", "31 CFR 1010.314", frozenset({"T-A", "T-B"}), frozenset({"31 CFR 1020.320"}), frozenset({"N-A"})
)


def reward(answer, action_type, citation=None, evidence=None):
    action = Action(action_type=action_type, regulation_citation=citation, evidence=evidence)
    return Grader().grade(answer, action).reward


@pytest.mark.parametrize(
    ("due", "rewards"), [("APPROVE", [1.0, -1.0, -1.0]), ("FLAG", [-5.0, 0.5, 0.0]), ("BLOCK", [-5.0, 0.0, 0.5])]
)
def test_the_price_of_each_decision(due, rewards):
    answer = Answer(due, "31 CFR 1010.314", frozenset({"T-A"}))
    assert [reward(answer, each) for each in ("APPROVE", "FLAG", "BLOCK")] == rewards


def test_a_citation_does_not_soften_a_wrong_decision():
    assert reward(STRUCTURED, "APPROVE", "31 CFR 1010.314", ["T-A", "T-B"]) == -5.0
    assert reward(STRUCTURED, "BLOCK", "31 CFR 1010.314", ["T-A", "T-B"]) == 0.0


@pytest.mark.parametrize(
    ("rule", "spellings"),
    [
        (regs.STRUCTURING, ["31 C.F.R. § 1010.314", "31 USC 5324", "31 U.S.C. §5324(a)(3)", "31cfr1010.314"]),
        (regs.STRUCTURING, ["§ 1010.314(c).", "Structuring", "31 USC 5324 (evading a CTR)", "31\xa0CFR\xa01010.314"]),
        (regs.CASH_REPORT, ["31 CFR 1010.313", "31 CFR §§ 1010.311, 1010.313", "CTR", "31 U.S.C. 5313"]),
        (regs.CASH_REPORT, ["CTR: $10,398.00"]),
        (regs.SUSPICIOUS_ACTIVITY, ["31 C.F.R. 1020.320(a)(2)", "31 USC 5318(g)", "SAR"]),
        (regs.FUNDS_TRANSFER, ["31 CFR 1010.410(f)", "the Travel Rule"]),
        (regs.FIFTY_PERCENT, ["OFAC 50% rule", "OFAC's 50-percent rule", "FAQ 401", "OFAC FAQs 398 and 401"]),
        (regs.LISTED_PARTY, ["31 C.F.R. § 501.603", "OFAC SDN list", "OFAC"]),
    ],
)
def test_the_common_spellings_of_a_citation_earn_the_same(rule, spellings):
    answer = Answer("FLAG", rule.citation, frozenset({"T-A"}))
    for spelling in (rule.citation, f"{rule.citation}, {rule.title}", *spellings):
        assert reward(answer, "FLAG", spelling) == 0.75, spelling


@pytest.mark.parametrize(
    "citation",
    [
        "31 CFR 1010.311",
        "31 CFR 1020.320",
        "1010.314,1010.311",
        "1010.314 or 1010.999",
        "31 CFR 1010.3145",
        "31 CFR 1010",
        "structuring, CTR, travel rule",
        "31 USC 5324 and the 50% rule",
    ],
)
def test_a_wrong_or_hedged_citation_earns_nothing(citation):
    assert reward(STRUCTURED, "FLAG", citation) == 0.5


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (["T-A", "T-B"], 1.0),
        ([" t-b", "T-A", "N-A", ""], 1.0),
        (["T-A"], 0.875),
        (["T-A", "T-A", "t-a"], 0.875),
        (["N-A"], 0.75),
        (["T-A", "T-B", "T-C"], 0.75),
    ],
)
def test_evidence_must_be_precise(evidence, expected):
    assert reward(STRUCTURED, "FLAG", "31 USC 5324; 31 CFR 1020.320", evidence) == expected


@pytest.mark.parametrize("task", TWINNED)
def test_citing_everything_earns_what_citing_nothing_does(task):
    for seed in range(40):
        case = twins(task, seed)[1]
        seen = Desk.with_case(task, case).review().seen
        shown = [each.id for each in seen.transactions]
        every = [each.id for each in case.facts.transactions]
        records = [*every, *(each.id for each in case.facts.stakes), *case.watchlist.ids]
        right = decide(seen).action_type
        for rules, evidence in ((regs.REGULATIONS, every), (seen.retrieved_regs, shown), (regs.DECIDING, records)):
            assert reward(case.answer, right, "; ".join(each.citation for each in rules), evidence) == 0.5


def test_the_score_is_the_clipped_mean_reward():
    assert [Grader().score(total, 10) for total in (-50.0, 0.0, 4.0, 10.0)] == [0.0, 0.0, 0.4, 1.0]
