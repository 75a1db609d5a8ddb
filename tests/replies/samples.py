"""Replies and errors in the shapes that servers send. `RIGHT` is at once an action, a verdict and an answer."""

import json

from tests.evaluation.fake_model import completion

RIGHT = '{"reason": "fine", "score": 0.75}'
MUSING = 'I could say {"reason": "tempting", "score": 1}, but'


def error(message, code=None, **more):
    return {"error": {"message": message, "type": "invalid_request_error", "code": code, **more}}


def reasoning_model(request):
    """As OpenAI's and Azure's, which name one fault at a time."""
    if "max_tokens" in request:
        said = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        )
        return 400, error(said, "unsupported_parameter", param="max_tokens")
    if request.get("temperature", 1) != 1:
        said = "Unsupported value: 'temperature' does not support 0 with this model."
        return 400, error(said, "unsupported_value", param="temperature")
    return RIGHT


READ = {
    "tagged reasoning": f"<think>{MUSING} no.</think>\n\n{RIGHT}",
    "no opening tag": f"{MUSING} no.\n</think>\n\n{RIGHT}",
    "reasoning_content": completion(RIGHT, reasoning_content=MUSING),
    "reasoning": completion(RIGHT, reasoning=MUSING, refusal=None, tool_calls=None),
    "parts": completion(
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": MUSING}]},
            {"type": "text", "text": RIGHT[:9]},
            {"type": "text", "text": RIGHT[9:]},
        ]
    ),
    "reasoning model": reasoning_model,
}
HALF_AN_EMOJI = {
    "half an emoji from the server": RIGHT.replace("fine", "fine\ud83d"),
    "half an emoji as an escape": RIGHT.replace("fine", "fine\\ud83d"),
    "half an emoji as bytes": json.dumps(completion(RIGHT)).encode().replace(b"fine", b"fine\xf0\x9f"),
}
CUT_OFF_IN_TEXT = {
    "cut-off answer": completion(RIGHT[:20], "length"),
    "cut-off untagged reasoning": completion(MUSING, "length"),
    "padded with spaces": completion(RIGHT + "\n\t" * 9, "length"),
    "cut off in other words": completion(MUSING, "MAX_TOKENS"),
}
CUT_OFF_BEFORE_TEXT = {
    "cut-off tagged reasoning": completion(f"<think>{MUSING}", "length"),
    "cut-off reasoning_content": completion(None, "length", reasoning_content=MUSING),
    "cut off with no message": {"choices": [{"finish_reason": "length"}]},
    "cut off as an error": (
        400,
        error("Could not finish the message because max_tokens or model output limit was reached."),
    ),
}
CUT_OFF = CUT_OFF_IN_TEXT | CUT_OFF_BEFORE_TEXT

# Each of the following has the words that must name its cause.
MODELS_FAULT = {
    "refusal": (completion(refusal="I will not."), "I will not."),
    "refusal as a part": (completion([{"type": "refusal", "refusal": "I will not."}]), "I will not."),
    "withheld call": ((400, error("Failed to call a function.", "tool_use_failed")), "could not parse"),
}
PROVIDERS_FAULT = {
    "content_filter": (completion(RIGHT, "content_filter"), "provider's filter"),
    "filtered prompt": ((400, error("The response was filtered.", "content_filter")), "provider's filter"),
    "flagged prompt": ((403, error("This model requires moderation and your input was flagged", 403)), "filter"),
    "finish_reason error": (completion(RIGHT, "error"), "finish_reason error"),
    "out of resources": (completion(MUSING, "insufficient_system_resource"), "insufficient_system_resource"),
    "error in a choice": (completion(RIGHT, "error", choice=error("Provider went away", 502)), "Provider went away"),
    "error in a 200": (error("Provider went away", 502), "Provider went away"),
}
OVERFLOWS = {
    "overflow as 400": (400, error("This model's maximum context length is 4096 tokens.", "context_length_exceeded")),
    "overflow as 413": (413, b"<html><h1>413 Request Entity Too Large</h1></html>"),
    "overflow as 422": (422, {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."}),
    "overflow as 500": (500, error("the request exceeds the available context size, try increasing it", 500)),
    "overflow as 200": error("prompt is too long: 213462 tokens > 200000 maximum", 400),
}
NO_CREDIT = {
    "insufficient_quota": (429, error("You exceeded your current quota.", "insufficient_quota")),
    "payment required": (402, error("Insufficient Balance")),
    "low balance": (400, error("Your credit balance is too low to access the API.")),
}
SAMPLES = READ | HALF_AN_EMOJI | CUT_OFF | OVERFLOWS | NO_CREDIT
SAMPLES |= {name: answer for name, (answer, _) in (MODELS_FAULT | PROVIDERS_FAULT).items()}


def answer_with(name, request):
    return SAMPLES[name](request) if callable(SAMPLES[name]) else SAMPLES[name]
