"""A chat server that imitates vLLM, with replies of a fixed length. Run `python -m benchmarks.token_model PORT`.

The request's `wait_s` sets how long the reply takes. A streamed reply spreads that time over its chunks.
"""

import asyncio
import functools
import sys
import time
import zlib
from typing import Any

import msgspec
import uvloop
from aiohttp import web

REPLY_TOKENS = 200
WORD = "word "


@functools.cache
def tokens_of(text: str) -> list[int]:
    return [zlib.crc32(word.encode()) % 100_000 for word in text.split()]


def choice_of(request: dict[str, Any], count: int, **fields: Any) -> dict[str, Any]:
    token = {"token": WORD, "logprob": -0.123456789, "bytes": list(WORD.encode()), "top_logprobs": []}
    logprobs = {"content": [token] * count} if request.get("logprobs") else None
    ids = tokens_of(WORD) * count if request.get("return_token_ids") else None
    return {"index": 0, "finish_reason": None, "logprobs": logprobs, "token_ids": ids, **fields}


async def complete(http: web.Request) -> web.StreamResponse:
    began, request = time.monotonic(), msgspec.json.decode(await http.read())
    prompt = [token for message in request["messages"] for token in tokens_of(message["content"])]
    first = {"id": "chatcmpl-0", "prompt_token_ids": prompt if request.get("return_token_ids") else None}
    usage = {"prompt_tokens": len(prompt), "completion_tokens": REPLY_TOKENS}
    if not request["stream"]:
        await asyncio.sleep(request["wait_s"])
        message = {"role": "assistant", "content": WORD * REPLY_TOKENS}
        choice = choice_of(request, REPLY_TOKENS, message=message, finish_reason="stop")
        body = msgspec.json.encode(first | {"choices": [choice], "usage": usage})
        return web.Response(body=body, content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http)

    async def send(chunk: dict[str, Any]) -> None:
        await response.write(b"data: %b\n\n" % msgspec.json.encode(chunk))

    await send(first | {"choices": [choice_of(request, 0, delta={"role": "assistant"})]})
    for number in range(1, REPLY_TOKENS + 1):
        await asyncio.sleep(began + request["wait_s"] * number / REPLY_TOKENS - time.monotonic())
        await send({"id": "chatcmpl-0", "choices": [choice_of(request, 1, delta={"content": WORD})]})
    await send({"choices": [choice_of(request, 0, delta={}, finish_reason="stop")]})
    if request.get("stream_options"):
        await send({"choices": [], "usage": usage})
    await response.write(b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=16 << 20)
    app.add_routes([web.post("/v1/chat/completions", complete)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, loop=uvloop.new_event_loop())
