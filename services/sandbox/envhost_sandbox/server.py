"""The service's two routes: the operations of `envhost.shell.messages`, and `GET /health`."""

import asyncio
import contextlib

import msgspec
from aiohttp import web

from envhost.shell.messages import HEARTBEAT_S, ROUTE, SandboxReply, SandboxRequest
from envhost.wire import encode
from envhost_sandbox.errors import Unavailable
from envhost_sandbox.fair_queue import FairQueue
from envhost_sandbox.runner import Runner, failed

MAX_REQUEST_BYTES = 16 << 20
_BYTES_PER_PLACE = 64 << 10
"""A waiting request takes one place in the queue, plus one for every this many bytes of its body."""


class Server:
    """If this machine cannot run sandboxes, `runner` is a message that explains what is missing."""

    def __init__(self, runner: Runner | str, queue: FairQueue, *, bounds_memory: bool) -> None:
        self._runner = runner
        self._queue = queue
        self._bounds_memory = bounds_memory
        self.application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        self.application.add_routes([web.post(ROUTE, self._operate), web.get("/health", self._health)])

    async def _health(self, _: web.Request) -> web.Response:
        if isinstance(self._runner, str):
            return web.json_response({"status": "unusable", "problem": self._runner}, status=503)
        counts = {"running": self._queue.running.total(), "waiting": self._queue.waiting.total()}
        return web.json_response({"status": "ok", "bounds_memory": self._bounds_memory, **counts})

    async def _operate(self, request: web.Request) -> web.StreamResponse:
        replying = asyncio.create_task(self._reply(request))
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        try:
            while not (await asyncio.wait([replying], timeout=HEARTBEAT_S))[0]:
                await response.prepare(request)
                await response.write(b" ")
            if not response.prepared:
                return web.Response(body=encode(replying.result()), content_type="application/json")
            await response.write_eof(encode(replying.result()))
        except ConnectionError:
            pass
        finally:
            replying.cancel()
        return response

    async def _reply(self, http: web.Request) -> SandboxReply:
        try:
            body = await http.read()
            request = msgspec.json.decode(body, type=SandboxRequest)
        except web.HTTPRequestEntityTooLarge:
            return failed("environment_failed", f"a request to a sandbox may have {MAX_REQUEST_BYTES >> 20} MiB")
        except ValueError as error:
            return failed("environment_failed", f"the sandbox service cannot read the request: {error}")
        if isinstance(self._runner, str):
            return failed("unusable", f"this machine cannot run sandboxes: {self._runner}")
        try:
            async with self._queue.take(request.owner, 1 + len(body) // _BYTES_PER_PLACE):
                return await _run_operation(self._runner, request)
        except (Unavailable, OSError) as error:
            return failed("unavailable", str(error))


async def _run_operation(runner: Runner, request: SandboxRequest) -> SandboxReply:
    """Run an operation. If cancelled, wait until the operation has stopped, so that its turn is not freed early."""
    loop = asyncio.get_running_loop()
    reply: asyncio.Future[SandboxReply] = loop.create_future()

    def answer(result: SandboxReply) -> None:
        with contextlib.suppress(RuntimeError):  # The event loop has closed, because the service is exiting.
            loop.call_soon_threadsafe(reply.set_result, result)

    stop = runner.start(request, answer)
    try:
        return await asyncio.shield(reply)
    finally:
        stop()
        await asyncio.shield(reply)
