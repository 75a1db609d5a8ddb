"""A non-blocking socket that carries frames for the dispatcher."""

import logging
import socket
from collections.abc import Callable
from selectors import EVENT_READ, EVENT_WRITE, BaseSelector

from envhost import protocol

log = logging.getLogger(__name__)

READ_BYTES = 1 << 16
MAX_CALL_BYTES = 1 << 30
"""The limit is high because a grader's request contains every action of its episode."""


class Stream:
    """Calls `on_frame` with each payload, and `on_close` once if the peer disconnects or sends invalid data."""

    def __init__(
        self,
        selector: BaseSelector,
        connection: socket.socket,
        on_frame: Callable[[bytearray], None],
        on_close: Callable[[], None],
    ) -> None:
        self.unsent = bytearray()
        self._selector = selector
        self._connection = connection
        self._on_frame = on_frame
        self._on_close = on_close
        self._reader = protocol.FrameReader(MAX_CALL_BYTES)
        connection.setblocking(False)
        selector.register(connection, EVENT_READ, self._ready)

    def send(self, payload: bytes) -> None:
        if self._connection.fileno() >= 0:
            self.unsent += protocol.frame(payload)
            self._write(was_blocked=len(self.unsent) > 4 + len(payload))

    def close(self) -> None:
        if self._connection.fileno() >= 0:
            self._selector.unregister(self._connection)
            self._connection.close()
            self.unsent.clear()
            self._on_close()

    def read(self) -> bool:
        """Process the available input, and return whether there may be more."""
        try:
            for payload in self._reader.feed(data := self._connection.recv(READ_BYTES)):
                self._on_frame(payload)
            if data:
                return True
        except BlockingIOError:
            return False
        except ValueError as error:
            log.error("closing a connection that does not speak protocol %d: %s", protocol.VERSION, error)
        except OSError:
            pass
        self.close()
        return False

    def _ready(self, events: int) -> None:
        if events & EVENT_WRITE and self.unsent:
            self._write(was_blocked=True)
        if events & EVENT_READ:
            self.read()

    def _write(self, was_blocked: bool) -> None:
        try:
            del self.unsent[: self._connection.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()  # The next read will detect that the peer has disconnected.
        if was_blocked != bool(self.unsent):
            self._selector.modify(self._connection, EVENT_READ | (EVENT_WRITE if self.unsent else 0), self._ready)
