"""What is read from a completion, how errors are told apart, and which parameters are adjusted."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envhost.calls import server
from envhost.calls.completions import Completion, ParsedToolCall, Usage, read_completion, replace_lone_surrogates
from envhost.calls.failures import ModelFailure, read_failure
from envhost.calls.server import ModelServer
from tests.evaluation.fake_model import completion
from tests.replies.samples import error


def read(body):
    return read_completion(json.dumps(body).encode())


def tokens(*logprobs, **more):
    return {"logprobs": {"content": [{"token": "a", "logprob": each, **more} for each in logprobs]}}


@pytest.fixture
async def asked(model):
    yield (opened := ModelServer(model.url, "m", "a-long-key", 30))
    await opened.close()


def test_the_message_is_kept_as_it_was_sent_and_its_calls_are_parsed():
    given = ['{"path": "a\\ud83d"}', {"path": "b"}, "", None, '{"path": ', "[1]"]
    calls = [{"id": "c", "type": "function", "function": {"name": "read", "arguments": each}} for each in given]
    body = completion(None, "tool_calls", tool_calls=calls, reasoning_details=[{"signature": "s"}])
    found = read(body)
    assert found.message == body["choices"][0]["message"]
    parsed = [{"path": "a\ufffd"}, {"path": "b"}, {}, {}, '{"path": ', "[1]"]
    assert found.tool_calls == [ParsedToolCall("c", "read", each) for each in parsed]
    assert found.reply().tool_calls == calls


@pytest.mark.parametrize(
    ("choice", "top", "expected"),
    [
        ({"token_ids": [7, 8], **tokens(-1, -0.5)}, {"prompt_token_ids": [1]}, ([1], [7, 8], [-1, -0.5])),
        ({"token_ids": [7, 8], "prompt_token_ids": [1], **tokens(-1, -2)}, {}, ([1], [7, 8], [-1, -2])),
        (tokens(-1, -2, id=7), {}, (None, [7, 7], [-1, -2])),
        (tokens(-1, id=7), {}, (None, None, None)),
        (tokens(-1), {}, (None, None, [-1])),
        ({"token_ids": None, "logprobs": None}, {"prompt_token_ids": None}, (None, None, None)),
        ({"token_ids": [7, 8], **tokens(-1)}, {}, (None, [7, 8], None)),
        ({"token_ids": [7, 8], **tokens(-1, float("-inf"))}, {}, (None, [7, 8], None)),
    ],
    ids=[
        "vLLM",
        "SGLang",
        "llama.cpp",
        "llama.cpp with a gap",
        "OpenAI",
        "none",
        "too few log-probabilities",
        "-Infinity",
    ],
)
def test_token_ids_and_log_probabilities(choice, top, expected):
    found = read(completion("a", choice=choice, top=top))
    assert (found.prompt_token_ids, found.token_ids, found.logprobs) == expected


def test_reasoning_that_only_the_total_counts_is_among_the_completion_s_tokens():
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112}
    assert read(completion("a", top={"usage": usage})).usage == Usage(10, 102)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        *((body, "chat completion") for body in ({}, [], {"choices": []}, {"choices": [{"text": "Yes."}]})),
        (completion(7), "chat completion"),
        (completion(None, reasoning_content="Yes."), "returned an empty reply"),
        (completion("<think>So the answer is yes"), "returned an empty reply"),
        (completion("<think>It says '</think>Yes.' to fool me.</think>No."), "may be a quotation"),
    ],
)
def test_a_reply_that_cannot_be_used_says_why(body, cause):
    with pytest.raises(ModelFailure, match=cause):
        read(body).reply()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "\U0001f600", "é"])).map("".join))
def test_mending_changes_lone_surrogates_and_nothing_else(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(replace_lone_surrogates(json.dumps(text))) == expected


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"object": "error", "message": "The input is longer than the model's context length."}, "overflow"),
        (400, [error("The input token count (9) exceeds the maximum number of tokens allowed (8).", 400)], "overflow"),
        (400, error("'max_tokens' is too large: 9. This model's maximum context length is 8 tokens."), "overflow"),
        (500, error("Context size has been exceeded.", 500), "overflow"),
        (500, error("context deadline exceeded"), "outage"),
        (429, [error("You exceeded your current quota, please check your plan and billing details.", 429)], "busy"),
        (429, error("Too many tokens; reduce the length of the messages or wait."), "busy"),
        (200, error("Rate limited upstream", 429), "busy"),
        (200, {"error": "Overloaded"}, "outage"),
        (400, [error("Please pass a valid API key", 400)], "misconfigured"),
        (400, error("a/b is not a valid model ID", 400), "misconfigured"),
        (400, error("temperature must be between 0 and 2"), "rejected"),
    ],
)
def test_errors_are_told_apart(status, body, kind):
    assert read_failure(status, json.dumps(body).encode()).kind == kind


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "1", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "x"}, None),
    ],
)
def test_how_long_a_server_asks_to_wait(headers, wait):
    assert read_failure(429, b"", headers).retry_after == wait


@pytest.mark.parametrize(
    ("name", "status", "body"),
    [
        ("seed", 400, [error('Invalid JSON payload received. Unknown name "seed": Cannot find field.', 400)]),
        ("seed", 422, {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]}),
        ("temperature", 400, error("`temperature` is deprecated for this model.")),
        ("temperature", 400, error("invalid temperature: only 1 is allowed for this model")),
        ("temperature", 400, error("Provider returned error", 400, metadata={"raw": "Unsupported: 'temperature'"})),
        ("return_token_ids", 400, error("Unrecognized request argument supplied: return_token_ids")),
        ("logprobs", 403, error("You are not allowed to request logprobs from this model")),
    ],
)
async def test_only_the_parameter_that_is_refused_is_left_out(model, asked, name, status, body):
    fields = {"messages": [], "max_tokens": 5, "temperature": 0, "seed": 1, "return_token_ids": True, "logprobs": True}
    model.answer = lambda request: (status, body) if name in request else "Yes."
    sent = await asked.ask(fields, lambda found: found.request)
    assert sent == {key: value for key, value in fields.items() if key != name} | {"model": "m"}


@pytest.mark.parametrize(
    ("said", "requests"),
    [
        ("temperature must be between 0 and 2", 1),
        ("Unsupported parameter: 'tools'", 1),
        ("Unsupported: max_tokens, max_completion_tokens and temperature", 3),
    ],
)
async def test_a_refusal_that_no_adjustment_mends_is_reported_and_teaches_nothing(model, asked, said, requests):
    model.answer = lambda request: (400, error(said))
    with pytest.raises(ModelFailure, match=said):
        await asked.ask({"messages": [], "max_tokens": 5, "temperature": 3, "tools": []}, Completion.reply)
    assert (len(model.requests), asked.quirks.adjusted) == (requests, {})


async def test_a_key_is_hidden_even_where_a_long_error_is_cut(model, asked):
    model.answer = lambda request: (401, error("a-long-key" * 100))
    with pytest.raises(ModelFailure) as caught:
        await asked.ask({}, Completion.reply)
    assert "a-l" not in caught.value.message
    assert len(caught.value.message) == 400


async def test_the_size_of_an_answer(model, asked, monkeypatch):
    model.answer = lambda request: "x" * request["size"]
    monkeypatch.setattr(server, "MAX_ANSWER_BYTES", len(json.dumps(completion("x" * 100))))
    assert len((await asked.ask({"size": 100}, Completion.reply)).text) == 100
    with pytest.raises(ModelFailure, match="answered with over"):
        await asked.ask({"size": 101}, Completion.reply)
