import http.client
import http.server
import threading

import pytest

from envhost_configdebug.formats.kubernetes.apiserver.dry_run_server import Api


class Busy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(503)


def test_a_busy_server_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(http.client, "HTTPSConnection", lambda *place, **_: http.client.HTTPConnection(*place))
    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(ConnectionError, match="answered 503"):
            Api(server.server_port, "token").dry_run("v1", "Service", "default", "{}")
