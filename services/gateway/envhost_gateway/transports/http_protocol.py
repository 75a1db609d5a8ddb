"""uvicorn's HTTP protocol, changed so that it ignores an offer to upgrade to anything but a WebSocket.

Java's `HttpClient` and `curl --http2` send `Upgrade: h2c` with ordinary requests. The parser stops at the end of such a
request's headers, so uvicorn would serve it without its body. Here the request is parsed again without that header.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_INVALID = "Invalid HTTP request received."


class HttpProtocol(HttpToolsProtocol):
    """The class that uvicorn is given as `http`. A request with no `Upgrade` does no more work than in uvicorn's."""

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                self.logger.warning(_INVALID)
                return self.send_400_response(_INVALID)
            except httptools.HttpParserUpgrade as stop:
                if super()._should_upgrade():
                    return self.handle_websocket_upgrade()
                if self.scope["method"] == "CONNECT":  # The parser stops at this method whatever its headers are.
                    return self.send_400_response(_INVALID)
                data = self._head_without_upgrade() + data[stop.args[0] :]
                # The old parser reads nothing more after a request with `Connection: close`.
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's own has.
        return None

    def _should_upgrade(self) -> bool:
        """uvicorn asks this only when the parser is about to stop, and True keeps it from serving the request."""
        return True

    def _head_without_upgrade(self) -> bytes:
        start = b"%b %b HTTP/%b" % (self.scope["method"].encode(), self.url, self.scope["http_version"].encode())
        headers = (b"%b: %b" % (name, value) for name, value in self.headers if name != b"upgrade")
        return b"\r\n".join((start, *headers, b"\r\n"))
