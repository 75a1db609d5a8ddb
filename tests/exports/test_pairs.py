"""Which replies an export credits with an episode's result."""

import pytest

from envhost.traces import Call, Recorder
from envhost_cli.episodes.pairs import _parting, _turns
from envhost_cli.episodes.traced import LeftOut, conversations_of
from tests.traces.calls import chat, said, user

ASKED = [user("Your move.")]


def episode(*steps):
    """Each step is the list of the calls that led to it."""
    recorder, traces = Recorder(), [None]
    for calls in steps:
        for call in calls:
            recorder.record(call)
        traces.append(recorder.take())
    return {"episode_id": "e", "steps": [{"trace": trace} for trace in traces]}


def parting(best, worst):
    return [turn.rest()[0]["content"] for turn in _parting(_turns(best, None), _turns(worst, None))]


@pytest.mark.parametrize("finish_reason", ["error", "abort", "content_filter", "malformed"])
def test_a_reply_that_its_provider_broke_off_is_neither_trained_on_nor_paired(finish_reason):
    again = chat("a", "good")
    broken = Call(again.messages, said("go"), details={"finish_reason": finish_reason})
    best = episode([chat("a")], [broken, broken, again])
    [whole] = conversations_of(best, None)
    assert (whole.messages, [each.index for each in whole.replies]) == ([*again.messages, again.reply], [1, 3])
    assert parting(best, episode([chat("a")], [chat("a", "bad")])) == ["good", "bad"]


def test_replies_that_differ_only_in_empty_fields_are_the_same():
    best = episode([Call(ASKED, said("a", refusal=None))], [Call([user("Next.")], said("good"))])
    worst = episode([Call(ASKED, said("a"))], [Call([user("Next.")], said("bad"))])
    assert parting(best, worst) == ["good", "bad"]


@pytest.mark.parametrize(
    "calls",
    [
        [Call(ASKED, said("half"), details={"finish_reason": "length"})],
        [chat("half"), Call([*ASKED, said("…"), user("Again.")], said("good"), details={"repair_messages": 2})],
    ],
)
def test_an_unusable_reply_may_be_rejected_but_is_never_chosen(calls):
    assert parting(episode([chat("fine")]), episode(calls)) == ["fine", "half"]
    with pytest.raises(LeftOut, match="cut off or had to be repaired"):
        parting(episode(calls), episode([chat("fine")]))


def test_no_pair_is_made_of_a_reply_that_may_not_have_been_played():
    for pair in ([chat("a"), chat("b")], [chat("c")]), ([chat("c")], [chat("a"), chat("b")]):
        with pytest.raises(LeftOut, match="several replies to one prompt"):
            parting(*map(episode, pair))


def test_a_reply_that_lacked_a_tool_call_is_not_chosen_over_one_that_had_it():
    acted = said(
        "Acting.", tool_calls=[{"id": "1", "type": "function", "function": {"name": "act", "arguments": "{}"}}]
    )
    asked_again = episode([chat("Hmm."), Call([*ASKED, said("Hmm."), user("Call a tool.")], acted)])
    at_once = episode([Call(ASKED, acted)])
    with pytest.raises(LeftOut, match="had to be repaired"):
        parting(asked_again, at_once)
    assert parting(at_once, asked_again) == ["Acting.", "Hmm."]
    assert parting(episode([chat("An answer.")]), at_once) == ["An answer.", "Acting."]
