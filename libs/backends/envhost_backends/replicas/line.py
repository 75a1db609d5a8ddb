"""A connection to a replica that carries one request at a time. Closing it kills the process that serves it."""

import asyncio
from typing import Self

import msgspec
from pydantic import ValidationError

from envhost import wire
from envhost.description import Description

Address = str | tuple[str, int]
"""The path of a Unix socket, or an IP address and a port."""

_GREETING_S = 10.0


class Line:
    def __init__(
        self, address: Address, description: Description, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.address = address
        self.description = description
        self.writer = writer
        self._reader = reader

    @classmethod
    async def open(cls, address: Address) -> Self:
        """Connect and read the replica's description, or raise `OSError`."""
        async with asyncio.timeout(_GREETING_S):
            connect = asyncio.open_unix_connection(address) if isinstance(address, str) else None
            reader, writer = await (connect or asyncio.open_connection(*address))
            try:
                return cls(address, Description.model_validate_json(await _read_frame(reader)), reader, writer)
            except BaseException as error:
                writer.transport.abort()
                if isinstance(error, ValidationError):
                    raise ConnectionError("what answers there is not an envhost environment") from error
                raise

    @property
    def is_open(self) -> bool:
        return not (self._reader.at_eof() or self.writer.is_closing())

    async def ask(self, request: wire.Request) -> wire.Answer:
        """The answer, or `OSError` if the process ended first."""
        self.writer.write(wire.frame(wire.encode([request])))
        try:
            [answer] = wire.decode_answers(await _read_frame(self._reader))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise ConnectionError(f"unreadable answer: {error}") from error
        return answer

    def close(self) -> None:
        self.writer.transport.abort()


async def _read_frame(reader: asyncio.StreamReader) -> bytes:
    try:
        length = int.from_bytes(await reader.readexactly(4))
        if length > wire.MAX_FRAME_BYTES:
            raise ConnectionError("what answers there is not an envhost environment")
        return await reader.readexactly(length)
    except asyncio.IncompleteReadError:
        raise ConnectionError("the connection closed") from None
