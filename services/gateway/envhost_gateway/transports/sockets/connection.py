"""An open WebSocket: turns bytes into messages for a `Conversation`, and holds back a caller that is ahead of us.

It sends no pings, since clients whose event loop is busy would fail them. TCP keep-alive finds dead peers.
"""

import asyncio
import logging
from abc import ABC, abstractmethod

from envhost.errors import EnvhostError, too_large
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.transports.sockets import framing

log = logging.getLogger(__name__)

_LINGER_S = 2.0
NORMAL, PROTOCOL_ERROR, POLICY, TOO_BIG, INTERNAL, RESTART, TRY_AGAIN = 1000, 1002, 1008, 1009, 1011, 1012, 1013


class Conversation(ABC):
    """What is said on a socket. Each message is ended by exactly one `socket.reply`, now or later."""

    at_once = 1
    """How many messages may be waiting for their reply."""

    def __init__(self, socket: "Socket", caller: Caller) -> None:
        self.socket = socket
        self.caller = caller

    @abstractmethod
    def received(self, text: bytes) -> None:
        """Handle a message. If this raises `EnvhostError`, `refusal` gives the reply."""

    @abstractmethod
    def refusal(self, error: EnvhostError, text: bytes) -> bytes: ...

    def ended(self) -> None:  # noqa: B027
        """The socket has closed."""


class Socket(asyncio.Protocol):
    transport: asyncio.Transport
    conversation: Conversation | None = None

    def __init__(self, room: limits.Room) -> None:
        self._room = room
        self._buffer = bytearray()
        self._fragments: bytearray | None = None
        self._under_way = 0
        self._reserved = 0
        self._arrival: asyncio.TimerHandle | None = None
        self._parsing = self._paused = self._congested = self._closed = self._leaving = False

    def data_received(self, data: bytes) -> None:
        if self._closed:
            return
        if self._buffer:
            self._buffer += data
            self._go_on()
        elif (
            framing.SHORT_TEXT.get(data[:2]) == len(data)
            and self.conversation
            and not (self._under_way or self._congested)
            and self._fragments is None
        ):  # Nearly every step comes like this.
            self._message(framing.apply_mask(data[6:], data[2:6]))
        elif (used := self._parse(data)) < len(data):
            self._buffer += data[used:]

    def _go_on(self) -> None:
        if self._buffer and not self._parsing and not self._closed:
            if self._paused:
                self._paused = False
                self.transport.resume_reading()
            del self._buffer[: self._parse(self._buffer)]

    def _parse(self, data: bytes | bytearray) -> int:
        """Handle the frames that can be handled now, and return how many bytes they took."""
        at, self._parsing = 0, True
        try:
            while at < len(data) and not self._closed and (head := framing.read_head(data, at)):
                opcode, final, start, end = head
                if self._must_wait(opcode):
                    self._paused = True
                    self.transport.pause_reading()
                    break
                if end - start > limits.LARGE_BYTES or (self._fragments and opcode < framing.CLOSE):
                    self._reserve(end - start + len(self._fragments or b""))
                if end > len(data):
                    break
                at = end
                self._frame(opcode, final, framing.apply_mask(data[start:end], data[start - 4 : start]))
        except framing.ProtocolError as error:
            self.close(PROTOCOL_ERROR, str(error))
        except EnvhostError as error:
            self.close(TOO_BIG if error.code == "too_large" else TRY_AGAIN, error.message)
        finally:
            self._parsing = False
        return at

    def _must_wait(self, opcode: int) -> bool:
        if self.conversation is None or self._congested:
            return True
        return opcode < framing.CLOSE and (self._under_way >= self.conversation.at_once or self._leaving)

    def _reserve(self, size: int) -> None:
        if size > limits.MESSAGE_BYTES:
            raise too_large("the message", limits.MESSAGE_BYTES)
        if size > max(self._reserved, limits.LARGE_BYTES):
            self._room.take(size - self._reserved)
            self._reserved = size
            self._arrival = self._arrival or asyncio.get_running_loop().call_later(
                limits.LARGE_ARRIVAL_S, self.close, TRY_AGAIN, "a large message took too long to arrive"
            )

    def _release(self) -> None:
        if self._arrival:
            self._arrival.cancel()
        self._room.give_back(self._reserved)
        self._reserved, self._arrival = 0, None

    def _frame(self, opcode: int, final: bool, payload: bytes) -> None:
        if opcode == framing.PING:
            self.transport.write(framing.frame(framing.PONG, payload))
        elif opcode == framing.CLOSE:
            self.close(NORMAL)
            self.transport.close()
        elif opcode == framing.PONG:
            pass
        elif (opcode == framing.CONTINUATION) != (self._fragments is not None):
            raise framing.ProtocolError("a message's fragments are out of order")
        elif final and self._fragments is None:
            self._message(payload)
        else:
            self._fragments = self._fragments or bytearray()
            self._fragments += payload
            if final:
                whole, self._fragments = bytes(self._fragments), None
                self._message(whole)

    def _message(self, text: bytes) -> None:
        conversation = self.conversation
        assert conversation is not None
        if self._reserved:
            self._release()
        self._under_way += 1
        try:
            conversation.caller.verify()
            conversation.received(text)
        except EnvhostError as error:
            self.reply(conversation.refusal(error, text))
            if error.code == "unauthenticated":
                self.close(POLICY, error.message)
        except Exception:
            log.exception("a message could not be handled")
            self.close(INTERNAL, "the gateway failed; its log says why")

    def reply(self, text: bytes | None) -> None:
        """End a message, with an answer or without."""
        self._under_way -= 1
        if self._closed:
            return
        if text is not None:
            self.transport.write(framing.frame(framing.TEXT, text))
        if self._leaving:
            self.shutdown()
        elif self._buffer:
            self._go_on()

    def close(self, code: int, reason: str = "") -> None:
        """Say goodbye, and read for a moment more: closing with bytes unread could destroy the goodbye."""
        if not self._closed:
            self._closed = True
            self._release()
            self.transport.write(framing.close_frame(code, reason))
            if not self.transport.is_closing():
                self.transport.resume_reading()
                self.transport.write_eof()
            asyncio.get_running_loop().call_later(_LINGER_S, self.transport.abort)

    def shutdown(self) -> None:
        """The gateway is stopping: close once the replies that are owed have been sent."""
        self._leaving = True
        if not self._under_way:
            self.close(RESTART, "the gateway is stopping; connect again")

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._go_on()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = True
        self._release()
        if self.conversation:
            self.conversation.ended()
            self.conversation = None
