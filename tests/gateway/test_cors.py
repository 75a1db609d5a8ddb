"""`ENVHOST_ALLOWED_ORIGINS`, as a browser needs it."""

import functools
import http.server
import threading

import httpx
import pytest

from envhost_gateway.app import create_app
from envhost_gateway.gateway import Gateway
from envhost_gateway.settings import Settings
from harness.calls import ok, refused
from harness.service import MOODY, Service
from tests.dashboard.browsing import chromium

ALLOW = "access-control-allow-origin"
PREFLIGHT = {"Access-Control-Request-Method": "DELETE", "Access-Control-Request-Headers": "authorization,x-session-id"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The origin of an empty page that is allowed. The same server under the name `localhost` is not."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("site"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def service(tmp_path_factory, site):
    origins = f"https://App.example/, {site}, *, bare.example, https://port.example:443"
    service = Service(tmp_path_factory.mktemp("cors"), [MOODY], access="keys", allowed_origins=origins)
    service.key = service.command("keys", "create", "page", "--max-sessions", 3, check=True).stdout.strip()
    with service:
        yield service


@pytest.mark.parametrize("path", ["/v1/sessions/a", "/v1/sessions/a/step", "/envs/moody/mcp"])
def test_a_preflight_needs_no_key(service, path):
    reply = service.http.options(path, headers=PREFLIGHT | {"Origin": "https://app.example"})
    assert (reply.status_code, reply.headers[ALLOW]) == (200, "https://app.example")
    assert "DELETE" in reply.headers["access-control-allow-methods"]
    assert reply.headers["access-control-allow-headers"] == "authorization,x-session-id"


def test_replies_and_errors_can_be_read(service, site):
    with_key = {"Origin": site, "Authorization": f"Bearer {service.key}"}
    replies = {
        200: service.http.get("/v1/envs", headers=with_key),
        401: service.http.get("/v1/envs", headers={"Origin": site}),
        404: service.http.post("/v1/sessions/none/step", json={"action": {}}, headers=with_key),
        405: service.http.put("/v1/envs", headers=with_key),
        422: service.http.get("/v1/episodes?limit=0", headers=with_key),
    }
    for status, reply in replies.items():
        assert (reply.status_code, reply.headers[ALLOW], reply.headers["vary"]) == (status, site, "Origin")
        exposed = reply.headers["access-control-expose-headers"].lower().split(", ")
        assert {"retry-after", "x-session-id", "mcp-session-id"} <= set(exposed)


async def test_a_fault_of_the_gateways_own_can_be_read(tmp_path, site):
    app = create_app(Gateway(Settings(data_dir=tmp_path, allowed_origins=site)))  # Never started, so it fails.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False)) as client:
        reply = await client.get("http://localhost/v1/me", headers={"Origin": site})
    assert (reply.status_code, reply.headers[ALLOW]) == (500, site)


@pytest.mark.parametrize("origin", ["https://other.example", "http://app.example", "https://bare.example", "null"])
def test_another_origin_is_forbidden_and_may_read_nothing(service, origin):
    headers = PREFLIGHT | {"Origin": origin, "Authorization": f"Bearer {service.key}"}
    for method in ("OPTIONS", "GET"):
        reply = service.http.request(method, "/v1/envs", headers=headers)
        assert "ENVHOST_ALLOWED_ORIGINS" in refused(reply, 403, "forbidden")
        assert ALLOW not in reply.headers


def test_a_request_from_no_page_gets_no_such_header(service):
    reply = service.http.get("/health")
    ok(reply)
    assert ALLOW not in reply.headers


def test_an_entry_that_can_match_no_page_is_named_in_the_log(service):
    warnings = [line for line in service.log.splitlines() if "matches no page" in line]
    assert [line.split("'")[1] for line in warnings] == ["*", "bare.example", "https://port.example:443"]


FETCH = """async ([url, method, headers, body]) => {
    const reply = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
    return { status: reply.status, headers: Object.fromEntries(reply.headers), text: await reply.text() };
}"""


@pytest.mark.slow
def test_a_page_in_chromium_plays_and_one_from_elsewhere_cannot(service, site):
    with chromium() as browser:
        page = browser.new_page()

        def fetch(method, path, body=None, headers=None):
            usual = {"Authorization": f"Bearer {service.key}", "Content-Type": "application/json"}
            return page.evaluate(FETCH, [service.url + path, method, usual | (headers or {}), body])

        page.goto(site)
        session = {"x-session-id": fetch("POST", "/envs/moody/reset", {"seed": 1})["headers"]["x-session-id"]}
        assert '"total":4' in fetch("POST", "/envs/moody/step", {"add": 4}, session)["text"]
        assert "thirteen is unlucky" in fetch("POST", "/envs/moody/step", {"add": 13}, session)["text"]
        assert fetch("GET", "/v1/me", headers={"Authorization": "Bearer wrong"})["status"] == 401
        initialize = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
        mcp = {"mcp-session-id": fetch("POST", "/envs/moody/mcp", initialize)["headers"]["mcp-session-id"]}
        assert fetch("DELETE", "/envs/moody/mcp", headers=mcp | {"MCP-Protocol-Version": "2025-11-25"})["status"] == 204
        *_, full = (fetch("POST", "/v1/sessions", {"env": "moody"}) for _ in range(3))
        assert (full["status"], int(full["headers"]["retry-after"]) > 0) == (429, True)

        page.goto(site.replace("127.0.0.1", "localhost"))
        with pytest.raises(Exception, match="Failed to fetch"):
            fetch("GET", "/v1/me")
