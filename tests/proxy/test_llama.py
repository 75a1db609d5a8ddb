"""The proxy in front of a real server: llama.cpp with SmolLM2. It gives the sampled ids, but not the prompt's."""

import pytest

from harness.calls import ok
from tests.evaluation.llama import llama_server
from tests.proxy.agent import ask, stored

pytestmark = pytest.mark.slow
GREEDY = {"temperature": 0, "max_tokens": 4}


@pytest.fixture(scope="module")
def llama(service, tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama") / "log", service.llama_port) as url:
        yield url.removesuffix("/v1")


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_stored_ids_spell_the_reply(llama, model_of, service, client, session, stream):
    options = {"model": "any", "messages": [{"role": "user", "content": "Say hi"}], **GREEDY}
    reply = model_of("llama").chat.completions.create(**options, stream=stream)
    choices = [part.choices[0] for part in (reply if stream else [reply])]
    text = "".join((each.delta if stream else each.message).content or "" for each in choices)
    [call] = stored(client, session)
    spelt = ok(service.http.post(f"{llama}/detokenize", json={"tokens": call.completion_token_ids}))["content"]
    assert call.reply["content"] == spelt == text != ""
    assert len(call.logprobs) == 4 and all(each < 0 for each in call.logprobs)
    assert (call.details["capture"], call.details["finish_reason"]) == ("logprobs", "length")
    assert not any(each.logprobs for each in choices)


def test_a_stream_with_tools_works_although_logprobs_are_refused_there(llama, post, client, session):
    body = {"messages": [{"role": "user", "content": "Say hi"}], "tools": client.env("counter").tools, **GREEDY}
    assert post("llama", body | {"stream": True}).text.endswith("data: [DONE]\n\n")
    ok(post("llama", body))
    assert [each.details["capture"] for each in stored(client, session)] == ["text", "logprobs"]


def test_a_character_of_several_tokens_leaves_the_ids_incomplete(llama, model_of, client, session):
    reply = ask(model_of("llama"), max_tokens=12, extra_body={"grammar": 'root ::= "a🎉b"'})
    [call] = stored(client, session)
    assert (reply.content, call.completion_token_ids) == ("a🎉b", None)
    assert call.details["missing_token_ids"] > 0
