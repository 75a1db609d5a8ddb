"""The dashboard and the clients behind a real nginx that adds a path prefix, as the manual sets it up."""

import contextlib
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from envhost_gateway import dashboard
from harness.calls import ok, refused
from harness.service import COUNTER, Service, answer_of, eventually, free_port, http_client
from harness.tools import system_program
from tests.dashboard.browsing import expect
from tests.dashboard.examples import CLIENTS, example, run
from tests.manual.blocks import changed, find
from tests.support.keys import bearer, with_admin

pytestmark = pytest.mark.slow

KEPT, STRIPPED, OWN_HOST = "/tools/envhost", "/user/ada@example.com/proxy/8000", "/own-host"
PAGES = Path(dashboard.__file__).with_name("static") / "pages"
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; location / { return 410; } %s }
}
"""


def location(prefix, upstream, *changes):
    [block] = find("docs/guides/operating/reverse-proxy.md", "nginx")
    return changed(block.text, ("/envhost/", f"{prefix}/"), ("http://127.0.0.1:8000", upstream), *changes)


@contextlib.contextmanager
def nginx(folder, *locations):
    """Its URL. Whatever leaves the locations gets 410."""
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX % (port, "".join(locations)))
    with subprocess.Popen([system_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def service(tmp_path_factory, database):
    """It asks for keys, behind `KEPT`. A `local` gateway, which is told of no prefix, is behind the other two."""
    folder, envs = tmp_path_factory.mktemp("prefix"), [COUNTER, "tests.dashboard.parrot:Parrot"]
    with with_admin(Service(folder, envs, access="keys", root_path=f"{KEPT}/", **database)) as running:
        allowed = {"allowed_hosts": "hub.test", "allowed_origins": "https://hub.test"}
        local = running.second_gateway(access="local", root_path="", **allowed)[0] + "/"
        own_host = location(OWN_HOST, local, ("proxy_set_header Host $http_host;", ""))
        no_slash = f"location = {STRIPPED} {{ proxy_pass {local}; }}"  # As jupyter-server-proxy does.
        with nginx(folder, location(KEPT, running.url), location(STRIPPED, local), own_host, no_slash) as running.proxy:
            eventually(lambda: answer_of(f"{running.proxy}{KEPT}/livez"))
            yield running


@pytest.fixture
def url(service, database):
    """A proxy has no bearing on the database, so each kind of one is tried with one kind of the other."""
    return service.proxy + (KEPT if database else STRIPPED)


@pytest.fixture
def http(service, url):
    with http_client(url, headers=bearer(service.admin_key)) as client:
        yield client


@pytest.fixture
def visitor(service, url, visit):
    """Any request of theirs that leaves the prefix fails the test."""
    visitor = visit(url)
    visitor.page.goto(f"{url}/")
    if url.endswith(KEPT):
        visitor.sign_in(service.admin_key)
    return visitor.ready()


def kind_of(link, url):
    """Links of one kind lead to the same page, with other data."""
    parts = urlsplit(link.removeprefix(url)).path.split("/")
    return *parts[:3], len(parts)


def test_every_page_and_link_stays_behind_the_prefix(url, http, visitor):
    record = {"kind": "eval", "env": "counter", "settings": {}}
    ok(http.put("/v1/runs/crawled", json=record))
    ok(http.post("/v1/runs/crawled/points", json={"points": [{"step": 0, "values": {"score": 1}}]}))
    for inc in (1, 2):
        reset = {"env": "counter", "seed": 1, "options": {"goal": 1}, "labels": {"run": "crawled"}}
        made = ok(http.post("/v1/sessions", json=reset | {"graders": ["replay"]}), 201)
        ok(http.post(f"/v1/sessions/{made['session_id']}/step", json={"action": {"inc": inc}}))
    eventually(lambda: ok(http.get("/v1/jobs"))["jobs"])

    visitor.play("parrot")
    expect(visitor[".editor"]).to_be_visible()
    expect(visitor["#view canvas[aria-label]"]).to_be_visible()
    visitor.step(say="hello")
    visitor["#episode-link"].click()
    visitor.sees("finished", "#title")

    addresses = 'all => all.map(each => new URL(each.getAttribute("href") ?? each.getAttribute("src"), location).href)'
    waiting = [f"{url}/", f"{url}/ui/runs/crawled", f"{url}/ui/episodes/{made['episode_id']}"]
    seen, pages = {kind_of(link, url) for link in waiting}, set()
    while waiting:
        visitor.open(waiting.pop())
        links = visitor["[href], [src]"].evaluate_all(addresses)
        assert [link for link in links if not link.startswith((f"{url}/", "data:", "blob:"))] == [], visitor.page.url
        assert visitor.page.url.startswith(f"{url}/")
        pages.add(visitor["script[type=module]"].get_attribute("src").rpartition("/")[2].removesuffix(".js"))
        for link in visitor["a[href]:not([download])"].evaluate_all(addresses):
            if kind_of(link, url) not in seen:
                seen.add(kind_of(link, url))
                waiting.append(link)
    assert pages == {path.stem for path in PAGES.glob("*.js")} - {"missing"}

    visitor.open("/ui/no/such/page").page.get_by_role("link", name="Go to the start").click()
    expect(visitor.page).to_have_url(f"{url}/")
    visitor.ready().expects_errors("404")


def test_the_api_reference_shows_every_route_without_a_key_or_an_outside_request(url, http, visit):
    paths = ok(http.get("/openapi.json"))["paths"]
    stranger = visit(url).open("/docs")
    shown = stranger[".route > summary"].evaluate_all(
        "all => all.map(each => `${each.children[0].textContent} ${each.children[1].textContent}`)"
    )
    assert sorted(shown) == sorted(f"{method.upper()} {path}" for path in paths for method in paths[path])
    stranger.page.get_by_label("Find a route").fill("post sessions/{session_id}/step")
    stranger[".route:visible > summary"].click()
    stranger.sees("action required", ".route[open]")

    def type_while_loading(route):
        stranger.page.get_by_label("Find a route").fill("post sessions/{session_id}/fork")
        route.continue_()

    stranger.page.route("**/ui/openapi.json", type_while_loading)
    expect(stranger.open("/docs")[".route:visible"]).to_have_count(1)
    assert http.get("/docs").headers["content-security-policy"].startswith("default-src 'none'; script-src 'self' ")


def test_every_client_plays_through_the_prefix(service, url, http, visitor, tmp_path):
    visitor.open("/ui/envs/counter")
    expect(visitor["#addresses code"]).to_have_text([url, f"{url}/envs/counter", f"{url}/envs/counter/mcp"])
    for client in CLIENTS:
        text = example(visitor, client)
        assert url in text
        run(client, text, tmp_path, service.admin_key if url.endswith(KEPT) else None)
        [newest] = ok(http.get("/v1/episodes?env=counter&limit=1"))["episodes"]
        assert (newest["seed"], newest["last_step"]) == (1, 1), client
        ok(http.post("/v1/sessions", json={"env": "counter", "seed": 2}), 201)
    variables = service.variables | {"ENVHOST_URL": url, "ENVHOST_API_KEY": service.admin_key}
    assert "counter" in service.command("sessions", "list", env=variables, check=True).stdout


def test_a_trailing_slash_is_redirected_within_the_prefix(url, http):
    for path, target in [("/ui/envs/", "/ui/envs"), ("/v1/episodes/?limit=1", "/v1/episodes?limit=1")]:
        reply = http.get(path, follow_redirects=True)
        assert (reply.status_code, reply.url) == (200, url + target)
    assert ok(http.post("/v1/sessions/", json={"env": "counter"}, follow_redirects=True), 201)["step"] == 0
    refused(http.get("/v1/nothing/"), 404, "not_found")


def test_the_first_page_adds_the_slash_that_its_address_lacks(service, visit):
    visitor = visit(service.proxy + STRIPPED)
    visitor.page.goto(f"{visitor.url}?window=900#top", wait_until="commit")
    assert visitor.ready().page.url == f"{visitor.url}/?window=900#top"
    visitor.expects_errors("a request to")
    visitor.errors.clear()  # The page at the first address may have asked for its files in vain.


def test_the_setting_is_in_the_documents_and_the_cookie_and_direct_calls_go_on(service):
    url = service.proxy + KEPT
    with http_client(headers=bearer(service.admin_key)) as http:
        for base in ("", "/envs/counter"):
            assert ok(http.get(f"{url}{base}/openapi.json"))["servers"] == [{"url": KEPT + base}]
        assert http.get(service.url + KEPT, follow_redirects=True).url == f"{service.url}{KEPT}/"
        refused(http.get(f"{service.url}{KEPT}2/v1/me"), 404, "not_found")
        for base in (url, service.url):
            ok(http.post(f"{base}/envs/counter/reset"))
            assert "warning" not in ok(http.post(f"{base}/envs/counter/step", json={}))["metadata"]
        assert {cookie.path for cookie in http.cookies.jar} == {f"{KEPT}/envs/counter", "/envs/counter"}
    for path in ("/v1/me", f"{KEPT}/v1/me"):
        with http_client() as stranger:
            refused(stranger.get(url + path), 401, "unauthenticated")


def test_local_mode_admits_only_the_notebooks_host_that_it_is_told_of(service, visit):
    """The browser takes nginx for its proxy, so that the page has the notebook's host name."""
    visitor = visit(f"http://hub.test{STRIPPED}", proxy={"server": service.proxy})
    visitor.play("counter")
    visitor.step(inc=1)
    with http_client(service.proxy) as http:
        other_host = http.get(f"{STRIPPED}/v1/me", headers={"Host": "other.test"})
        assert "ENVHOST_ALLOWED_HOSTS" in refused(other_host, 403, "forbidden")
        ok(http.get(f"{OWN_HOST}/v1/me", headers={"Origin": "https://hub.test"}))
        for prefix in (STRIPPED, OWN_HOST):
            refused(http.get(f"{prefix}/v1/me", headers={"Origin": "https://other.test"}), 403, "forbidden")
