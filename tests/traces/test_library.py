"""What a recorder writes, and what reading makes of it."""

import json
import random

import pytest

from envhost.traces import Call, Recorder, TraceError, form, read_calls, read_conversations, reading
from harness import conversations
from tests.traces.calls import said, user


def traces_of(calls):
    recorder = Recorder()
    return [json.loads(json.dumps(recorder.record(call) or recorder.take())) for call in calls]


def mutated(rng, items, fresh):
    items = list(items)
    for _ in range(rng.choice([0, 0, 1, 3])):
        start, stop = sorted(rng.randint(0, len(items)) for _ in range(2))
        items[start:stop] = rng.choice([[], fresh(), items[start:stop] * 2, items[start:stop][::-1], items[:start]])
    return items[:400] + fresh()


def random_calls(rng):
    long = conversations.text(rng, 200)
    threads = [([], []) for _ in range(rng.choice([1, 1, 3, 12]))]

    def messages():
        texts = ["", "a", "é😀\n", long[rng.randrange(99) :] + str(rng.random()), None, [{"type": "text", "text": "x"}]]
        return [rng.choice([user, said])(rng.choice(texts)) for _ in range(rng.randrange(3))]

    def tokens():
        return rng.choices(range(rng.choice([1, 2, 1000])), k=rng.choice([0, 5, 70]))

    for _ in range(rng.randint(1, 25)):
        thread = rng.randrange(len(threads))
        sent, prompt = mutated(rng, threads[thread][0], messages)[-30:], mutated(rng, threads[thread][1], tokens)
        reply, sampled = said(str(rng.random())), tokens()
        threads[thread] = [*sent, reply], prompt + sampled
        yield Call(
            sent,
            reply,
            tools=rng.choice([None, None, None, None, [], [{"type": "function"}]]),
            prompt_token_ids=rng.choice([prompt] * 5 + [None]),
            completion_token_ids=rng.choice([sampled] * 5 + [None]),
            logprobs=rng.choice([[-rng.random() for _ in sampled] or None, None]),
            policy_version=rng.choice([None, 3, "v4"]),
            details=rng.choice([{}, {"finish_reason": "stop"}]),
        )


@pytest.mark.parametrize("seed", range(40))
def test_calls_come_back_exactly_and_each_reply_is_in_one_conversation(seed):
    rng = random.Random(seed)
    calls, recorder, traces = list(random_calls(rng)), Recorder(), [None]
    for call in calls:
        recorder.record(call)
        if rng.random() < 0.6:
            traces.append(recorder.take())
            recorder = rng.choice([recorder] * 6 + [recorder.copy(), Recorder()])
    traces = json.loads(json.dumps([*traces, recorder.take()]))

    assert list(read_calls(traces)) == calls
    assert list(read_calls([form.as_json(form.join(map(form.parse, filter(None, traces))))])) == calls
    by_reply = {call.reply["content"]: call for call in calls}
    for tokens in (False, True):
        found = []
        for each in read_conversations(traces, tokens=tokens):
            own = [by_reply[each.messages[reply.index]["content"]] for reply in each.replies]
            found += own
            assert [len(call.messages) for call in own] == [reply.index for reply in each.replies]
            if each.token_ids is not None:
                sampled = [token for token, mask in zip(each.token_ids, each.loss_mask, strict=True) if mask]
                assert sampled == [token for call in own for token in call.completion_token_ids]
                assert all(each.token_ids[: len(call.prompt_token_ids)] == call.prompt_token_ids for call in own)
        assert sorted(found, key=calls.index) == calls


@pytest.mark.parametrize("style", conversations.STYLES)
@pytest.mark.parametrize("tokens", [False, True])
def test_storage_is_linear_in_the_turns(style, tokens):
    calls = list(conversations.calls(style, 60, tokens))
    traces = traces_of(calls)
    sizes = [len(json.dumps(each)) for each in traces]
    assert sum(sizes[50:]) < 1.05 * sum(sizes[15:25]) < 10 * (5500 if tokens else 2000)
    assert list(read_calls(traces)) == calls


def test_conversations_that_take_turns_are_each_stored_as_they_grow():
    agents = [conversations.calls("whole", 30, True, seed) for seed in range(4)]
    traces = traces_of(call for turn in zip(*agents, strict=True) for call in turn)
    assert len(json.dumps(traces[-4:])) < 1.05 * len(json.dumps(traces[4:8]))
    assert [len(each.replies) for each in read_conversations(traces, tokens=True)] == [30] * 4


def test_conversations_with_the_same_long_system_prompt_and_choices_of_one_call_stay_apart():
    rules = {"role": "system", "content": "rules " * 1000}
    first = [Call([rules, user(task)], said(reply)) for task, reply in ("a1", "a2", "b3")]
    second = [Call([*each.messages, each.reply, user("more")], said("done")) for each in first]
    traces = traces_of(first + second)
    assert [len(each["messages"]) for each in traces] == [3, 1, 2, 2, 2, 2]
    assert [len(each.replies) for each in read_conversations(traces)] == [2, 2, 2]


def test_a_cut_history_begins_a_conversation_in_which_old_replies_are_only_prompt():
    found = list(read_conversations(traces_of(conversations.calls("cut", 7, False))))
    assert [[reply.index for reply in each.replies] for each in found] == [[2, 4, 6, 8, 10], [11], [11]]


def test_dropped_reasoning_splits_the_tokens_but_not_the_messages():
    traces = traces_of(conversations.calls("template drops reasoning", 3, True))
    assert [len(each.replies) for each in read_conversations(traces)] == [3]
    assert [sum(each.loss_mask) for each in read_conversations(traces, tokens=True)] == [52] * 3


def test_a_new_recorder_goes_on_with_the_conversation_though_the_reply_lost_its_empty_fields():
    first = Call([user("a")], said("b", refusal=None, annotations=[]))
    second = Call([user("a"), said("b"), user("c")], said("d"))
    (found,) = read_conversations([None, *traces_of([first]), *traces_of([second])])
    assert [(reply.index, reply.step) for reply in found.replies] == [(1, 1), (3, 2)]


def test_plain_traces_continue_the_conversation():
    first = {"messages": [said("example", weight=0), user("a"), said("b")], "token_ids": [1, 2], "loss_mask": [0, 1]}
    second = {"messages": [user("c"), said("d")], "token_ids": [3, 4], "loss_mask": [False, True], "logprobs": [-0.5]}
    traces = [None, first | {"logprobs": [0, -0.25]}, None, second | {"policy_version": 7}]
    (found,) = read_conversations(traces, tokens=True)
    assert found.messages == first["messages"] + second["messages"]
    assert [(each.index, each.step, each.policy_version) for each in found.replies] == [(2, 1, None), (4, 3, 7)]
    assert (found.token_ids, found.loss_mask, found.logprobs) == ([1, 2, 3, 4], [0, 1, 0, 1], [None, -0.25, None, -0.5])
    assert [(each.prompt_token_ids, each.logprobs) for each in read_calls(traces)] == [
        ([1], [-0.25]),
        ([1, 2, 3], [-0.5]),
    ]


def test_a_plain_trace_can_keep_part_of_the_history():
    first = {"messages": [user("rules"), user("a"), said("b")], "token_ids": [1, 2, 3], "loss_mask": [0, 0, 1]}
    cut = {"keep": [[0, 1]], "messages": [user("c"), said("d")], "token_ids": [4, 5], "loss_mask": [0, 1]}
    _, found = read_conversations([first, cut | {"keep_tokens": [[0, 1]]}], tokens=True)
    assert (found.messages, found.token_ids) == ([user("rules"), user("c"), said("d")], [1, 4, 5])


def test_tokens_that_continue_a_trace_without_any_are_not_taken_for_the_whole_prompt():
    traces = [{"messages": [user("a"), said("b")]}, {"messages": [said("c")], "token_ids": [1], "loss_mask": [1]}]
    assert [each.token_ids for each in read_conversations(traces, tokens=True)] == [None]


def test_half_an_emoji_and_numbers_that_are_not_finite_are_kept_as_well_as_json_can():
    numbers = [float("nan"), -1.0, float("-inf")]
    call = Call([user("😀")], said("ok \ud83d"), prompt_token_ids=[1], completion_token_ids=[2, 3, 4], logprobs=numbers)
    (found,) = read_calls(traces_of([call]))
    assert (found.messages, found.reply, found.logprobs) == ([user("😀")], said("ok \ufffd"), [None, -1.0, None])


def test_a_call_is_copied_when_it_is_recorded_and_a_bad_one_is_not_noted():
    recorder, messages = Recorder(), [user("a")]
    recorder.record(Call(messages, said("b")))
    messages[0]["content"] = "changed"
    with pytest.raises(TraceError, match="2 values for 1 sampled tokens"):
        recorder.record(Call(messages, said("c"), completion_token_ids=[1], logprobs=[-1, -2]))
    assert list(read_calls([recorder.take()])) == [Call([user("a")], said("b"))]
    assert recorder.take() is None


def copying(number, pieces, **more):
    return {
        "messages": [said("x")],
        "calls": [{"id": f"{number}", "base": f"{number - 1}", "messages": [*pieces, 1], **more}],
    }


def beginning(text="x", **more):
    return {"messages": [said(text)], "calls": [{"id": "0", "messages": [1]}], **more}


@pytest.mark.parametrize(
    ("traces", "problem"),
    [
        ([None, copying(1, [])], "step 1 builds on call 0, which this episode does not hold"),
        ([beginning(), copying(1, [[0, 2]])], "step 1 refers to messages 0 to 2, of 1"),
        ([beginning(), copying(1, [], prompt=[[0, 1]])], "step 1 refers to tokens 0 to 1, of 0"),
        ([beginning(), copying(1, [{"of": 0, "content": [[0, 9]]}])], "step 1 refers to characters 0 to 9, of 1"),
        ([{"messages": [], "keep": [[0, 3]]}], "step 0 refers to messages 0 to 3, of 0"),
        ([beginning(), *(copying(n + 1, [[0, 2**n]] * 2) for n in range(20))], "more than 100,000 messages"),
        ([beginning("x" * 10**6), copying(1, [[0, 1]] * 70)], "more than 67,108,864 bytes"),
        ([beginning("x" * 10**6), copying(1, [{"of": 0, "content": [[0, 10**6]] * 70}])], "more than 67,108,864 bytes"),
        (
            [
                {"messages": [], "token_ids": [1] * 5000},
                {"messages": [], "keep": [], "keep_tokens": [[0, 5000]] * 1000},
            ],
            "more than 4,194,304 tokens",
        ),
        (
            [beginning("x" * 2000), copying(1, [[0, 1]] * 150), *(copying(2, [[0, 150]] * 150) for _ in "a")]
            + [copying(n, [[0, 22500]]) for n in range(3, 9)],
            "expand to far more than they hold",
        ),
    ],
)
def test_reading_names_a_bad_reference_and_stays_within_its_limits(traces, problem):
    with pytest.raises(TraceError, match=problem):
        list(reading.expand(traces))


def test_reading_holds_a_bounded_number_of_contexts(monkeypatch):
    monkeypatch.setattr(reading, "HELD_BYTES", 50_000)
    assert len(list(read_calls(traces_of(conversations.calls("cut", 40, False))))) == 40
    wide = [beginning("x" * 10_000), *(copying(n, [[0, 1]]) for n in range(1, 9))]
    with pytest.raises(TraceError, match="expand to far more"):
        list(read_calls(wide + [copying(n, [], id=f"again {n}") for n in range(1, 9)]))
