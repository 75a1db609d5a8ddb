"""A chat server that echoes the last message after a fixed time: `python -m benchmarks.slow_model PORT`."""

import asyncio
import sys

import uvloop
from aiohttp import web

WAIT_S = 1.0


def make_app() -> web.Application:
    calls = 0

    async def complete(request: web.Request) -> web.Response:
        nonlocal calls
        calls += 1
        said = (await request.json())["messages"][-1]["content"]
        await asyncio.sleep(WAIT_S)
        choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": f"You said: {said}"}}
        return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 10}})

    async def count(request: web.Request) -> web.Response:
        return web.json_response(calls)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/calls", count)])
    return app


if __name__ == "__main__":
    web.run_app(
        make_app(), host="127.0.0.1", port=int(sys.argv[1]), backlog=4096, print=None, loop=uvloop.new_event_loop()
    )
