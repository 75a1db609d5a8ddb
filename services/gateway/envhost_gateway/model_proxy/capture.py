"""Converts a request and its completion into trace calls, and reports whether logprobs and token ids were captured."""

from typing import Any, Literal

from envhost.calls.completions import Completion, Usage, invalid_completion, read_choices
from envhost.traces import Call
from envhost_gateway.model_proxy.request import ChatRequest

Level = Literal["text", "logprobs", "token_ids"]
LEVELS: tuple[Level, ...] = ("text", "logprobs", "token_ids")


def calls_in(request: ChatRequest, reply: dict[str, Any], role: str) -> tuple[list[Call], Usage]:
    """Return one call for each choice, and the total token usage. Raise `ModelFailure` for an invalid completion."""
    choices = read_choices(_with_sglang_ids(reply))
    if len(choices) > request.choices:
        raise invalid_completion(f"it has {len(choices)} choices, and {request.choices} were asked for")
    shared: dict[str, Any] = {"role": role, "model": request.fields["model"]}
    if missing := choices[0].missing_token_ids:
        shared["missing_token_ids"] = missing
    metadata = reply.get("metadata")
    version = metadata.get("weight_version") if isinstance(metadata, dict) else None
    calls = [
        Call(
            request.messages,
            choice.message,
            tools=request.tools,
            prompt_token_ids=choice.prompt_token_ids if choice.token_ids else None,
            completion_token_ids=choice.token_ids,
            logprobs=choice.logprobs,
            policy_version=str(version)[:1024] if version else None,
            details=shared
            | {"capture": _level(choice), "finish_reason": choice.finish_reason}
            | ({"choice": index} if len(choices) > 1 else {}),
        )
        for index, choice in enumerate(choices)
    ]
    return calls, choices[0].usage


def level_of(calls: list[Call]) -> Level:
    """Return the lowest capture level among the calls."""
    return next(level for level in LEVELS if any(call.details["capture"] == level for call in calls))


def _level(choice: Completion) -> Level:
    return "token_ids" if choice.prompt_token_ids and choice.token_ids else "logprobs" if choice.logprobs else "text"


def _with_sglang_ids(reply: dict[str, Any]) -> dict[str, Any]:
    """Copy token ids from SGLang's `sglext` field to the fields in which vLLM returns them."""
    match reply:
        case {"sglext": {"input_ids": prompt, "output_ids": list(sampled)}, "choices": list(choices)}:
            if len(sampled) == len(choices) and all(isinstance(choice, dict) for choice in choices):
                with_ids = [choice | {"token_ids": ids} for choice, ids in zip(choices, sampled, strict=True)]
                return reply | {"prompt_token_ids": prompt, "choices": with_ids}
    return reply
