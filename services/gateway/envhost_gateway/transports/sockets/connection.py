"""An open WebSocket. It passes messages to a `MessageHandler`, and stops reading while too many are unanswered.

The gateway sends no pings, because a client with a busy event loop would not answer them in time.
"""

import asyncio
import enum
import logging
from abc import ABC, abstractmethod

from websockets.exceptions import ProtocolError
from websockets.frames import Close, CloseCode
from websockets.speedups import apply_mask

from envhost.errors import EnvhostError, too_large
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import disconnects
from envhost_gateway.transports.sockets import framing

log = logging.getLogger(__name__)

NORMAL = CloseCode.NORMAL_CLOSURE
_LINGER_S = 2.0


class MessageHandler(ABC):
    """Handles the messages of one socket. It must call `socket.reply` exactly once for each message, now or later."""

    max_in_flight = 1
    """The maximum number of messages that may be waiting for a reply."""
    subprotocol: str | None = None
    """The WebSocket subprotocol that the handshake selects if the client offers it. Clients need not offer it."""

    def __init__(self, socket: "Socket", caller: Caller) -> None:
        self.socket = socket
        self.caller = caller

    @abstractmethod
    def received(self, text: bytes) -> None:
        """Handle a message. If this raises `EnvhostError`, the socket replies with the result of `refusal`."""

    @abstractmethod
    def refusal(self, error: EnvhostError, text: bytes) -> bytes: ...


class SocketState(enum.Enum):
    OPEN = enum.auto()
    DRAINING = enum.auto()  # The gateway is stopping, and the socket closes when its last reply has been sent.
    CLOSED = enum.auto()


class Socket(asyncio.Protocol):
    transport: asyncio.Transport
    handler: MessageHandler | None = None

    def __init__(self, budget: limits.MemoryBudget) -> None:
        self._budget = budget
        self._state = SocketState.OPEN
        self._closed = asyncio.Event()
        self._unread = bytearray()
        self._fragments: bytearray | None = None
        self._opcode = framing.TEXT  # The opcode of the message that is being received.
        self._in_flight = 1  # The upgrade request counts as a message until the handshake has completed.
        self._reserved = 0
        self._arrival_timer: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        if self._state is SocketState.CLOSED:
            return
        is_short_message = framing.SHORT_TEXT.get(data[:2]) == len(data)
        if is_short_message and not self._unread and self._fragments is None and not self._must_wait(framing.TEXT):
            # Fast path: most steps arrive as one short, complete frame, which needs no buffering.
            self._message_received(framing.TEXT, apply_mask(data[6:], data[2:6]))
        else:
            self._unread += data
            self._read_frames()

    def _read_frames(self) -> None:
        unread = self._unread
        try:
            while self.handler and not self.transport.is_closing() and (head := framing.read_head(unread)):
                opcode, final, start, end = head
                if self._must_wait(opcode):
                    self.transport.pause_reading()
                    return
                if opcode < framing.CLOSE and (size := end - start + len(self._fragments or b"")) > limits.LARGE_BYTES:
                    self._reserve(size)
                if end > len(unread):
                    return
                payload = apply_mask(unread[start:end], unread[start - 4 : start])
                del unread[:end]
                self._frame_received(opcode, final, payload)
        except ProtocolError as error:
            self.close(CloseCode.PROTOCOL_ERROR, str(error))
        except UnicodeDecodeError:
            self.close(CloseCode.INVALID_DATA, "a close frame's reason is not UTF-8")
        except EnvhostError as error:
            code = CloseCode.MESSAGE_TOO_BIG if error.code == "too_large" else CloseCode.TRY_AGAIN_LATER
            self.close(code, error.message)

    def _must_wait(self, opcode: int) -> bool:
        """Return whether a frame must wait before it is handled.

        Every frame waits while the client is slow to read its replies. A data frame also waits while too many messages
        are unanswered, or while the gateway is stopping.
        """
        if self.handler is None or self.transport.get_write_buffer_size() > limits.UNSENT_BYTES:
            return True
        is_busy = self._in_flight >= self.handler.max_in_flight or self._state is SocketState.DRAINING
        return is_busy and opcode < framing.CLOSE

    def _resume_reading(self) -> None:
        if not self.transport.is_reading():
            self.transport.resume_reading()
            self._read_frames()

    resume_writing = _resume_reading

    def _reserve(self, size: int) -> None:
        """Count a large message against the gateway's memory budget while it arrives."""
        if size > limits.MESSAGE_BYTES:
            raise too_large("the message", limits.MESSAGE_BYTES)
        self._budget.reserve(size - self._reserved)
        self._reserved = size
        self._arrival_timer = self._arrival_timer or asyncio.get_running_loop().call_later(
            limits.LARGE_ARRIVAL_S, self.close, CloseCode.TRY_AGAIN_LATER, "a large message took too long to arrive"
        )

    def _release(self) -> None:
        if self._arrival_timer:
            self._arrival_timer.cancel()
            self._budget.release(self._reserved)
        self._reserved, self._arrival_timer, self._fragments = 0, None, None

    def _frame_received(self, opcode: int, final: bool, payload: bytes) -> None:
        if opcode == framing.PING:
            self.transport.write(framing.frame(framing.PONG, payload))
        elif opcode == framing.CLOSE:
            Close.parse(payload)  # This raises if the frame is malformed.
            self.close(NORMAL)
            self.transport.close()
        elif opcode == framing.PONG:
            pass
        elif (opcode == framing.CONTINUATION) != (self._fragments is not None):
            raise ProtocolError("a message's fragments are out of order")
        else:
            self._data_frame_received(opcode, final, payload)

    def _data_frame_received(self, opcode: int, final: bool, payload: bytes) -> None:
        if opcode != framing.CONTINUATION:
            self._opcode = opcode
        if final:
            text = b"".join((self._fragments, payload)) if self._fragments else payload
            self._release()
            self._message_received(self._opcode, text)
        else:
            self._fragments = self._fragments or bytearray()
            self._fragments += payload

    def _message_received(self, opcode: int, text: bytes) -> None:
        if not text.isascii() and opcode == framing.TEXT:
            try:
                text.decode()
            except UnicodeDecodeError as error:
                self.close(CloseCode.INVALID_DATA, f"a text message is not UTF-8 at byte {error.start}")
                return
        handler = self.handler
        assert handler is not None
        self._in_flight += 1
        disconnects.wait_for_disconnect.set(self._closed.wait)
        try:
            handler.caller.verify()
            handler.received(text)
        except EnvhostError as error:
            self.reply(handler.refusal(error, text))
            if error.code == "unauthenticated":
                self.close(CloseCode.POLICY_VIOLATION, error.message)
        except Exception:
            log.exception("a message could not be handled")
            self.close(CloseCode.INTERNAL_ERROR, "the gateway failed; its log says why")

    def reply(self, text: bytes | None) -> None:
        """Finish a message, and send `text` as its reply unless it is None."""
        self._in_flight -= 1
        if text is not None and self._state is not SocketState.CLOSED:
            self.transport.write(framing.frame(framing.TEXT, text))
        if self._state is SocketState.DRAINING:
            self.shutdown()
        elif self._unread:
            self._resume_reading()

    def close(self, code: int, reason: str = "") -> None:
        """Send a close frame, and keep reading for a short time.

        Closing a TCP socket that has unread data resets the connection, and the client could then miss the close frame.
        """
        if self._state is SocketState.CLOSED:
            return
        self._mark_closed()
        reason = reason.encode()[:123].decode(errors="ignore")
        self.transport.write(framing.frame(framing.CLOSE, Close(code, reason).serialize()))
        if not self.transport.is_closing():
            self.transport.resume_reading()
            self.transport.write_eof()
        asyncio.get_running_loop().call_later(_LINGER_S, self.transport.abort)

    def shutdown(self) -> None:
        """Close the socket once all pending replies have been sent. uvicorn calls this when the gateway stops."""
        if not self._in_flight:
            self.close(CloseCode.SERVICE_RESTART, "the gateway is stopping; connect again")
        elif self._state is SocketState.OPEN:
            self._state = SocketState.DRAINING

    def _mark_closed(self) -> None:
        self._state = SocketState.CLOSED
        self._closed.set()
        self._unread.clear()
        self._release()

    def connection_lost(self, exc: Exception | None) -> None:
        self._mark_closed()
        self.handler = None
