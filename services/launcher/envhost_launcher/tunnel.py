"""Tunnels connections into a container that has no network, through the stdin and stdout of a command run in it.

The container therefore cannot reach anything, and the gateway needs no route to it. The command is a short script for
the image's own Python, which every OpenEnv server has.
"""

import asyncio
import contextlib
import logging
import struct

from envhost_launcher.docker_client import Container, Docker
from envhost_launcher.engine import EngineError

log = logging.getLogger(__name__)

_PIECE_BYTES = 1 << 16
_FRAME = struct.Struct(">4xI")
_WITH_PYTHON = 'exec "$(command -v python3 || command -v python)" -I -S -c "$0" "$1"'

# This script waits for the server to listen, and exits as soon as either side closes.
_INSIDE = """
import os, select, socket, sys, time
caller = select.poll()
caller.register(0, select.POLLHUP)
while True:
    server = socket.socket()
    if server.connect_ex(("127.0.0.1", int(sys.argv[1]))) == 0:
        break
    server.close()
    if caller.poll(100):
        sys.exit()
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
while True:
    for ready in select.select([0, server], [], [])[0]:
        data = os.read(0, 65536) if ready == 0 else server.recv(65536)
        if not data:
            sys.exit()
        if ready == 0:
            server.sendall(data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
"""


class Tunnel:
    def __init__(self, docker: Docker, container: Container) -> None:
        self.has_answered = False
        self._docker = docker
        self._container = container
        self._server: asyncio.Server | None = None

    async def listen(self, host: str) -> str:
        """Start listening, and return the base URL at which the container's server can be reached."""
        self._server = await asyncio.start_server(self._carry, host, 0)
        address, port = self._server.sockets[0].getsockname()[:2]
        return f"http://{f'[{address}]' if ':' in address else address}:{port}"

    def close(self) -> None:
        """Stop listening. Open connections close when the container stops."""
        if self._server:
            self._server.close()

    async def _carry(self, from_caller: asyncio.StreamReader, to_caller: asyncio.StreamWriter) -> None:
        command = ["sh", "-c", _WITH_PYTHON, _INSIDE, str(self._container.port)]
        with contextlib.closing(to_caller):
            try:
                attached = await asyncio.to_thread(self._docker.attach, self._container.container_id, command)
            except EngineError as error:
                log.info("%s", error)
                return
            from_inside, to_inside = await asyncio.open_connection(sock=attached)
            with contextlib.closing(to_inside):
                ways = [_inwards(from_caller, to_inside), self._outwards(from_inside, to_caller)]
                tasks = list(map(asyncio.create_task, ways))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()

    async def _outwards(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError):
            while True:
                (length,) = _FRAME.unpack(await reader.readexactly(_FRAME.size))
                data = await reader.readexactly(length)
                self.has_answered = self.has_answered or data.startswith(b"HTTP/")
                writer.write(data)
                await writer.drain()


async def _inwards(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await reader.read(_PIECE_BYTES):
            writer.write(data)
            await writer.drain()
