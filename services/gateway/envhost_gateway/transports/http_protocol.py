"""A subclass of uvicorn's HTTP protocol that ignores the `Upgrade` header, unless it asks for a WebSocket.

Java's `HttpClient` and `curl --http2` send `Upgrade: h2c` with ordinary requests. The parser stops after the headers of
such a request, so uvicorn would serve it without its body. This subclass parses the request again without that header.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_INVALID = "Invalid HTTP request received."


class HttpProtocol(HttpToolsProtocol):
    """The class for uvicorn's `http` option. It adds no work to a request that has no `Upgrade` header."""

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
                # uvicorn sets this on its parser too.
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return None

    def _should_upgrade(self) -> bool:
        """Return True, so that uvicorn does not start serving the request.

        uvicorn calls this only for a request at which the parser is about to stop. `data_received` then handles it.
        """
        return True

    def _head_without_upgrade(self) -> bytes:
        start = b"%b %b HTTP/%b" % (self.scope["method"].encode(), self.url, self.scope["http_version"].encode())
        headers = (b"%b: %b" % (name, value) for name, value in self.headers if name != b"upgrade")
        return b"\r\n".join((start, *headers, b"\r\n"))
