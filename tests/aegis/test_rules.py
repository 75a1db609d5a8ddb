from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envhost_aegis.world import flows, rules
from envhost_aegis.world.flows import Transfer
from envhost_aegis.world.records import Stake, Transaction
from envhost_aegis.world.rules import Cash, Holding

FRIDAY, SATURDAY, SUNDAY, MONDAY, TUESDAY = (date(2025, 3, 7) + timedelta(days) for days in range(5))


def due(*cash, holidays=()):
    return bool(rules.reportable_cash([Cash(str(n), *each) for n, each in enumerate(cash)], holidays))


def test_a_cash_report_needs_more_than_ten_thousand():
    assert not due((MONDAY, True, 10_000_00))
    assert due((MONDAY, True, 10_000_01))
    assert not due((MONDAY, False, 4_000_00), (MONDAY, False, 6_000_00))
    assert due((MONDAY, False, 4_000_00), (MONDAY, False, 6_000_01))


def test_cash_in_and_cash_out_are_totalled_apart():
    assert not due((MONDAY, True, 6_000_00), (MONDAY, False, 6_000_00))
    assert due((MONDAY, True, 10_000_01), (MONDAY, False, 6_000_00))


@pytest.mark.parametrize(
    ("first", "second", "holidays", "together"),
    [
        (SATURDAY, MONDAY, (), True),
        (SATURDAY, SUNDAY, (), True),
        (FRIDAY, MONDAY, (), False),
        (FRIDAY, SATURDAY, (), False),
        (SATURDAY, TUESDAY, (), False),
        (SATURDAY, TUESDAY, (MONDAY,), True),
        (MONDAY, TUESDAY, (MONDAY,), True),
    ],
)
def test_weekends_and_holidays_count_on_the_next_business_day(first, second, holidays, together):
    assert due((first, True, 6_000_00), (second, True, 6_000_00), holidays=holidays) is together


def test_structuring_needs_a_purpose_and_cash_within_the_limit():
    assert not rules.is_structuring([9_999_00] * 5, to_evade_report=False)
    assert rules.is_structuring([10_000_00], to_evade_report=True)
    assert not rules.is_structuring([10_000_01], to_evade_report=True)


def test_a_suspicious_activity_report_needs_five_thousand_and_suspicion():
    assert not rules.needs_suspicious_activity_report(4_999_99, suspected=True)
    assert rules.needs_suspicious_activity_report(5_000_00, suspected=True)
    assert not rules.needs_suspicious_activity_report(900_000_00, suspected=False)


@pytest.mark.parametrize("blank", [None, "", " ", "UNKNOWN", "One of our customers"])
@pytest.mark.parametrize("field", range(3))
def test_a_transfer_of_three_thousand_needs_every_detail(field, blank):
    details = ["Ana Lopez", "1 Main St", "12345"]
    assert not rules.lacks_sender_details(3_000_00, *details)
    details[field] = blank
    assert not rules.lacks_sender_details(2_999_99, *details)
    assert rules.lacks_sender_details(3_000_00, *details)


def holdings(text):
    stakes = (each.split() for each in text.split(","))
    return [Holding(owner, company, round(float(percent) * 100)) for owner, percent, company in stakes]


@pytest.mark.parametrize(
    ("stakes", "blocked"),
    [
        ("X 49.9 A", ""),
        ("X 50 A", "A"),
        ("X 50 A, A 50 B", "AB"),
        ("X 50 A, X 50 B, A 25 C, B 25 C", "ABC"),
        ("X 50 A, X 10 B, A 40 B", "AB"),
        ("X 50 A, X 25 B, A 25 C, B 25 C", "A"),
        ("X 25 A, X 25 B, A 50 C, B 50 C", ""),
        ("X 25 A, Y 25 A", "A"),
        ("X 30 A, B 60 A, A 100 B", ""),
        ("X 50 A, B 40 A, A 50 B", "AB"),
        ("X 40 A, A 60 A", ""),
        ("A 100 X", ""),
    ],
)
def test_the_fifty_percent_rule(stakes, blocked):
    for order in (1, -1):
        assert rules.blocked_parties("XY", holdings(stakes)[::order]) == {"X", "Y", *blocked}


@pytest.mark.parametrize(
    "call",
    [
        lambda: due((MONDAY, True, 10_000.01)),
        lambda: rules.is_structuring([9_000.0], to_evade_report=True),
        lambda: rules.needs_suspicious_activity_report(5_000.0, suspected=True),
        lambda: rules.lacks_sender_details(3_000.0, None, None, None),
        lambda: rules.blocked_parties("X", [Holding("X", "A", 50.0)]),
    ],
)
def test_a_rule_refuses_a_float(call):
    with pytest.raises(TypeError, match="whole cents"):
        call()


@given(st.integers(0, 10**11))
def test_shown_figures_convert_back_exactly(whole):
    assert Transaction(id="T", date=MONDAY, account="A", kind="card", amount=whole / 100).cents == whole
    assert Stake(id="S", owner="X", company="A", percent=whole % 10_001 / 100).basis_points == whole % 10_001


def transfers(*rows):
    return [Transfer(str(n), MONDAY + timedelta(day), *ends, cents) for n, (day, ends, cents) in enumerate(rows)]


@pytest.mark.parametrize(
    ("others", "days", "received", "sent", "found"),
    [
        ("BCDE", 3, 5_000_00, 4_500_00, True),
        ("BCDE", 3, 5_000_00, 4_499_96, False),
        ("BCDE", 3, 4_999_96, 4_999_96, False),
        ("BCDE", 4, 5_000_00, 4_500_00, False),
        ("BCDE", -1, 5_000_00, 4_500_00, False),
        ("BCDD", 3, 5_000_00, 4_500_00, False),
    ],
)
def test_fans_at_their_edges(others, days, received, sent, found):
    gathered = transfers(*((0, each + "A", received // 4) for each in others), (days, "AZ", sent))
    spread = transfers((0, "ZA", received), *((days, "A" + each, sent // 4) for each in others))
    assert flows.fan_in("A", gathered) == (gathered if found else [])
    assert flows.fan_out("A", spread) == (spread if found else [])
    assert flows.fan_in("A", spread) == flows.fan_out("A", gathered) == []


@pytest.mark.parametrize(
    ("rest", "found"),
    [
        ([(1, "BC", 9_500_00), (7, "CA", 9_000_00)], True),
        ([(1, "BC", 9_500_00), (8, "CA", 9_000_00)], False),
        ([(1, "BC", 9_500_00), (7, "CA", 8_999_99)], False),
        ([(3, "BC", 9_500_00), (2, "CA", 9_000_00)], False),
        ([(1, "BD", 9_500_00), (2, "CA", 9_000_00)], False),
        ([(1, "BA", 9_500_00)], False),
        ([(1, "BC", 9_500_00), (1, "CB", 9_500_00)], False),
    ],
)
def test_a_cycle_at_its_edges(rest, found):
    path = transfers((0, "AB", 10_000_00), *rest)
    assert flows.cycle("A", path) == (path if found else [])
