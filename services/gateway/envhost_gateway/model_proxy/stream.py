"""Parses a model's server-sent events, and decides which may be forwarded before the call is stored."""

import contextlib
from collections.abc import Callable, Iterator, Set
from typing import Any

from envhost import wire
from envhost.calls.completions import invalid_completion, read_json
from envhost.calls.failures import ModelFailure
from envhost_gateway import limits
from envhost_gateway.model_proxy.chunks import Chunks
from envhost_gateway.model_proxy.request import Extra, without_extras
from envhost_gateway.model_proxy.upstream import ErrorReply

_DONE = b"[DONE]"


class Stream:
    """Collects a streamed completion while forwarding its events.

    A client considers a choice complete when it receives the `finish_reason`. That chunk and the choice's later chunks
    are therefore kept in `held` until the call has been stored.
    """

    def __init__(self, choices: int, extras: Set[Extra], hide_key: Callable[[bytes], bytes]) -> None:
        self.is_done = False
        self.held = bytearray()
        self._expected = choices
        self._extras = extras
        self._hide_key = hide_key
        self._chunks = Chunks()
        self._finished: set[int] = set()
        self._has_begun = False
        self._size = 0
        self._unfinished = bytearray()
        self._lines: list[bytes] = []

    def feed(self, piece: bytes) -> bytes:
        """Parse more bytes, and return the events to forward now. Raise `ErrorReply` if an event is an error."""
        self._size += len(piece)
        if self._size > limits.PROXIED_STREAM_BYTES:
            raise ModelFailure("rejected", f"answered with over {limits.PROXIED_STREAM_BYTES:,} bytes")
        self._unfinished += piece
        if b"\n" not in piece:
            return b""
        *lines, self._unfinished = self._unfinished.split(b"\n")
        passed = bytearray()
        for line in lines:
            if line := line.removesuffix(b"\r"):
                self._lines.append(bytes(line))
            elif self._lines and not self.is_done:
                passed += self._event(self._lines)
                self._lines = []
        self._has_begun |= b"data: " in passed
        return bytes(passed)

    def completion(self) -> dict[str, Any]:
        """Return the assembled completion after the stream has ended. Raise `ModelFailure` if it was cut short."""
        self.held[:0] = self.feed(b"\n\n")
        if not self.is_done and self._chunks.finished < self._expected:
            raise ModelFailure("outage", "broke its reply off")
        with _checking_shapes():
            return self._chunks.completion()

    def _event(self, lines: list[bytes]) -> bytes:
        data = b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()
        others = b"".join(line + b"\n" for line in lines if not line.startswith(b"data:"))
        if others.startswith(b"error:"):  # Older versions of llama.cpp send this.
            raise ErrorReply(b'{"error":%b}' % others[6:].strip(), is_late=self._has_begun)
        if not data:
            return others + b"\n"
        if data == _DONE:
            self.is_done = True
            self.held += b"data: %b\n\n" % _DONE
            return b""
        chunk = read_json(self._hide_key(data))
        if chunk.get("error"):
            raise ErrorReply(data, is_late=self._has_begun)
        if chunk.get("object") == "error" or others.startswith((b"event: error", b"event:error")):
            raise ErrorReply(b'{"error":%b}' % data, is_late=self._has_begun)
        with _checking_shapes():
            self._chunks.add(chunk)
            shown, must_wait = without_extras(chunk, self._extras), self._must_wait(chunk.get("choices") or [])
        event = b"" if shown is None else b"%bdata: %b\n\n" % (others, wire.encode(shown))
        if must_wait:
            self.held += event
        return b"" if must_wait else event

    def _must_wait(self, choices: list[dict[str, Any]]) -> bool:
        indexes = {choice.get("index") or 0 for choice in choices}
        if indexes & self._finished or any(choice.get("finish_reason") for choice in choices):
            self._finished |= indexes
            return True
        return bool(self._finished) and not choices


@contextlib.contextmanager
def _checking_shapes() -> Iterator[None]:
    try:
        yield
    except (TypeError, AttributeError, RecursionError):
        raise invalid_completion("one of its chunks is malformed") from None
