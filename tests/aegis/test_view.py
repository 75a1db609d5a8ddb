"""The dashboard's view: which rows lead to a look-up, and what is said of the last action."""

import pytest

from tests.aegis.desk import ENV, Desk, expert_case


def targets(desk):
    """Those besides the account under review."""
    tables = [each for each in ENV.view(desk.seen) if getattr(each, "field", None) == "target_id"]
    return {key for table in tables for key in table.keys or () if key}


def results(desk):
    return [each for each in ENV.view(desk.seen) if getattr(each, "result", False)]


@pytest.mark.parametrize("seed", range(4))
def test_an_expert_case_can_be_reviewed_by_picking_rows_and_no_row_is_a_mistake(seed):
    desk = Desk.with_case("expert", expert_case(seed))
    for target in targets(desk):
        assert Desk.with_case("expert", desk.case).do("REQUEST_INFO", target_id=target).observation.feedback == ""
    while (action := ENV.oracle()(desk.seen)).action_type == "REQUEST_INFO":
        assert action.target_id in targets(desk)
        desk.do(**action.model_dump())
    assert desk.seen.lookups


def test_no_look_up_is_offered_when_none_is_left():
    desk = Desk.of("hard")
    desk.ask("ownership")
    assert targets(desk)
    while desk.seen.lookups_left:
        desk.ask("customer_file")
    assert not targets(desk) and "Look-ups on offer" not in [each.title for each in ENV.view(desk.seen)]


def test_a_result_says_what_was_found_or_which_case_it_is_about():
    desk = Desk.of("easy", cases=2)
    assert results(desk) == results(Desk.of("triage")) == []
    desk.ask("screening", query="Zzyzx Qq")
    assert [each.text for each in results(desk)] == ["Screening: Zzyzx Qq. Nothing was found. Look-ups left: 4."]
    desk.do("APPROVE")
    [verdict] = results(desk)
    assert verdict.title == "Verdict on the case just closed"
    assert verdict.text == f"{desk.seen.feedback}\nThe next case is account {desk.case.account.target_id}."
