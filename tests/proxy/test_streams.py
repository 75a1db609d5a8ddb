"""Streams in the many shapes that servers give them, with no service."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envhost.calls.failures import ModelFailure
from envhost_gateway.model_proxy.stream import Stream

FINISH = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}


def events(*chunks):
    return b"".join(b"data: %b\n\n" % json.dumps(each, ensure_ascii=False).encode() for each in chunks)


def data_in(passed):
    return [json.loads(line[5:]) for line in bytes(passed).splitlines() if line.startswith(b"data: {")]


def message_of(*deltas):
    stream = Stream(1, set(), bytes)
    stream.feed(events(*({"choices": [{"delta": each}]} for each in deltas), FINISH))
    return stream.completion()["choices"][0]["message"]


def call(name, arguments, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "pieces",
    [
        [
            call("f", "", index=0, id="a"),
            call("g", "{", index=1, id="b"),
            call(None, "{}", index=0),
            call("", "}", index=1),
        ],
        [call("f", "{", index=0, id="a"), call("f", "}", index=0, id="a"), call("g", "{}", index=1, id="b")],
        [call("f", "{", index=0, id="a"), call(None, "}", index=0, id="x"), call("g", "{}", index=1, id="b")],
        [call("f", "{}", index=0, id="a"), call("g", "{}", index=0, id="b")],
        [call("f", "{", id="a"), {"function": {"arguments": "}"}}, call("g", "{}", id="b")],
        [{"index": 0, "id": "a"}, call("f", "{}", index=0), {"index": 1, "id": "b"}, call("g", "{}", index=1)],
    ],
    ids=["interleaved", "repeated labels", "changing ids", "one index", "no index", "id first"],
)
def test_tool_calls(pieces):
    message = message_of(*({"role": "assistant", "content": None, "tool_calls": [each]} for each in pieces))
    whole = [call("f", "{}", id="a", type="function"), call("g", "{}", id="b", type="function")]
    assert message == {"role": "assistant", "content": None, "tool_calls": whole}


def test_reasoning_in_fields_of_its_own():
    def thought(text, **more):
        return {"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, **more}]}

    said = message_of(thought("Hm"), thought("m.", signature="s"), {"reasoning": None, "content": "Yes"})
    assert said == {"role": "assistant", "content": "Yes", **thought("Hmm.", signature="s")}


def test_content_in_parts():
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    pieces = ["", [thought("Hm")], [thought("m.")], "Ye", "s"]
    said = message_of(*({"content": each} for each in pieces))
    assert said["content"] == [thought("Hmm."), {"type": "text", "text": "Yes"}]


def test_a_finished_choice_waits_and_holds_up_no_other():
    going_on, usage = (
        {"choices": [{"index": 1, "delta": {"content": "a"}}]},
        {"choices": [], "usage": {"total_tokens": 1}},
    )
    stream = Stream(2, set(), bytes)
    assert data_in(stream.feed(events(FINISH, going_on, usage))) == [going_on]
    assert data_in(stream.held) == [FINISH, usage]
    with pytest.raises(ModelFailure, match="broke its reply off"):
        stream.completion()


@given(
    st.lists(st.text('a é✓🎉\n\r\u2028"\\'), max_size=5),
    st.sampled_from([b"\n", b"\r\n"]),
    st.integers(1, 200),
    st.booleans(),
)
def test_the_bytes_may_be_cut_anywhere(texts, newline, size, says_done):
    chunks = [*({"choices": [{"delta": {"content": each}}]} for each in texts), FINISH]
    sent = (b": keep-alive\n\n" + events(*chunks) + b"data:[DONE]" * says_done).rstrip().replace(b"\n", newline)
    stream = Stream(1, set(), bytes)
    passed = b"".join(stream.feed(sent[at : at + size]) for at in range(0, len(sent), size))
    assert stream.completion()["choices"][0]["message"]["content"] == ("".join(texts) if texts else None)
    assert (data_in(passed), data_in(stream.held)) == (chunks[:-1], [FINISH])
    assert passed.startswith(b": keep-alive\n\n")
