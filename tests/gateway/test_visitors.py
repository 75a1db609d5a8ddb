"""A public service: each address has a share of the quotas, and an episode's link gives nobody its session."""

import contextlib
import itertools
import json
import subprocess
import time
from collections import defaultdict
from ipaddress import ip_network
from types import SimpleNamespace

import httpx
import pytest

from envhost_gateway.access.addresses import Addresses
from envhost_store.journal import layout
from harness.calls import Native, ok, refused, socket
from harness.service import COUNTER, MOODY, Service, answer_of, eventually, free_port
from harness.tools import system_program

PROXY = "127.0.0.1"
_ADDRESSES = (f"127.0.0.{number}" for number in itertools.count(2))
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location / { proxy_pass %s; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }
    }
}
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """An address may have 4 sessions and 2 queued grades. The gateway `proxied` believes a proxy at `PROXY`."""
    with Service(
        tmp_path_factory.mktemp("visitors"), [MOODY, COUNTER], access="public", visitor_sessions=40
    ) as running:
        running.proxied = running.second_gateway(trusted_proxies=f"10.0.0.0/8, {PROXY}")[0]
        running.local = running.second_gateway(access="local")[0]
        yield running


@pytest.fixture
def visitor(service):
    """Makes clients that each connect from a loopback address of their own. Their sessions are closed afterwards."""
    with contextlib.ExitStack() as clients:

        def make(url=service.url, address=None):
            transport = httpx.HTTPTransport(local_address=(address := address or next(_ADDRESSES)))
            client = clients.enter_context(httpx.Client(base_url=url, transport=transport, trust_env=False, timeout=90))
            client.address = address
            return client

        yield make
    ok(service.http.delete(f"{service.local}/v1/sessions?owner=public&all=true"))


def created(http, count, url="", forwarded_for=None):
    """How many of `count` sessions were made."""
    body, headers = {"ops": [{"op": "create", "env": "counter"}] * count}, {"X-Forwarded-For": forwarded_for or ""}
    results = ok(http.post(f"{url}/v1/batch", json=body, headers=headers))["results"]
    assert {each["error"]["code"] for each in results if "error" in each} <= {"over_quota"}
    return sum("error" not in each for each in results)


def test_an_address_has_one_share_of_the_sessions_by_any_route_and_on_any_gateway(service, visitor):
    greedy = visitor()
    first = Native(greedy)
    assert created(greedy, 50) + created(greedy, 50, service.proxied) == 3
    assert "address may have 4 live sessions" in refused(first.fork(), 429, "over_quota")
    refused(greedy.post(f"/v1/episodes/{first.first['episode_id']}/fork"), 429, "over_quota")
    refused(greedy.post("/envs/moody/reset"), 429, "over_quota")
    with socket(service, "/envs/moody/ws", source_address=(greedy.address, 0)) as opened:
        assert opened.ask({"type": "reset"})["data"]["reason"] == "over_quota"
    assert created(visitor(), 50) == 4
    ok(first.reset())
    first.through(service.proxied).close()
    assert created(greedy, 50) == 1


def test_all_addresses_together_have_the_quota_and_those_that_left_are_forgotten(service, visitor):
    proxy = visitor(service.proxied, PROXY)
    for turn in range(8):
        assert sum(created(proxy, 4, forwarded_for=f"192.0.2.{turn * 11 + each}") for each in range(11)) == 40
        assert "visitors may have 40" in refused(visitor().post("/envs/moody/reset"), 429, "over_quota")
        ok(service.http.delete(f"{service.local}/v1/sessions?owner=public&all=true"))
    with service.redis() as redis:
        assert redis.zcard(layout.owner_key("public", "addresses")) < 100


def test_a_forwarded_address_counts_only_if_a_trusted_proxy_added_it(service, visitor):
    for http in (visitor(address=PROXY), visitor(service.proxied)):
        assert [created(http, 3, forwarded_for=f"198.51.100.{each}") for each in range(3)] == [3, 1, 0]
    assert "list it in ENVHOST_TRUSTED_PROXIES" in service.log
    proxy = visitor(service.proxied, PROXY)
    assert [created(proxy, 3, forwarded_for=f"198.51.100.{each}, 203.0.113.1") for each in range(3)] == [3, 1, 0]
    assert [created(proxy, 3, forwarded_for=f"2001:db8:0:{each}") for each in ("1::1", "1::2", "2::1")] == [3, 1, 3]
    for address, answer in (("203.0.113.1", "error"), ("203.0.113.2", "observation")):
        behind = SimpleNamespace(ws_url=service.proxied.replace("http", "ws"))
        with socket(behind, "/envs/moody/ws", additional_headers={"X-Forwarded-For": address}) as opened:
            assert opened.ask({"type": "reset"})["type"] == answer


@pytest.mark.parametrize(
    ("peer", "header", "address"),
    [
        ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
        ("::ffff:192.0.2.1", "", "192.0.2.1"),
        ("2001:db8:1:2:3:4:5:6", "", "2001:db8:1:2::/64"),
        ("fe80::1%eth0", "", "fe80::/64"),
        ("10.0.0.1", "", "10.0.0.1"),
        ("::ffff:10.0.0.1", "10.9.9.9, 192.0.2.1, 10.0.0.2", "192.0.2.1"),
        ("10.0.0.1", "nonsense,192.0.2.1:4711", "192.0.2.1"),
        ("10.0.0.1", "[2001:db8::1]:4711", "2001:db8::/64"),
        ("10.0.0.1", "192.0.2.1, [nonsense", "unknown"),
        ("", "192.0.2.1", "unknown"),
    ],
)
def test_the_address_that_a_request_counts_against(peer, header, address):
    assert Addresses([ip_network("10.0.0.0/8")]).of_visitor(peer, header) == address


def test_a_proxy_that_is_no_address_is_refused_at_the_start(service):
    done = service.command("up", env=service.variables | {"ENVHOST_TRUSTED_PROXIES": "*"}, timeout=120)
    assert done.returncode == 1 and "ENVHOST_TRUSTED_PROXIES" in done.stderr


@pytest.mark.slow
def test_behind_nginx_visitors_are_told_apart_whatever_header_they_send(service, visitor, tmp_path):
    port = free_port()
    (tmp_path / "nginx.conf").write_text(NGINX % (port, service.proxied))
    with subprocess.Popen([system_program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            eventually(lambda: answer_of(f"http://127.0.0.1:{port}/livez"))
            first, second = visitor(f"http://127.0.0.1:{port}"), visitor(f"http://127.0.0.1:{port}")
            assert [created(first, 3, forwarded_for=each) for each in ("192.0.2.1", "10.0.0.1", "")] == [3, 1, 0]
            ok(second.post("/envs/moody/reset"))
            refused(first.get("/envs/moody/state", headers={"X-Forwarded-For": second.address}), 404, "not_found")
        finally:
            nginx.kill()


def test_an_address_has_a_share_of_the_steps_and_its_refused_steps_cost_others_nothing(service, visitor):
    def stepped(http, url, count):
        ops = [{"op": "step", "session_id": Native(http, "counter").id, "action": {}}] * count
        return sum("error" not in each for each in ok(http.post(f"{url}/v1/batch", json={"ops": ops}))["results"])

    settings = {"visitor_steps_per_s": 8, "visitor_share": 0.25}
    (one, first), (two, second) = service.second_gateway(**settings), service.second_gateway(**settings)
    greedy, began = visitor(), time.monotonic()
    assert 2 <= stepped(greedy, one, 50) + stepped(greedy, two, 50) <= 2 * (1 + time.monotonic() - began)
    assert stepped(visitor(), one, 2) == 2
    crowd, began = [visitor() for _ in range(12)], time.monotonic()
    assert sum(stepped(each, one, 2) for each in crowd) <= 8 * (1 + time.monotonic() - began) + 1
    first.kill()
    second.kill()


def test_an_address_has_a_share_of_the_queued_grades(service, visitor):
    def ask(http, episode_id, url=""):
        return http.post(f"{url}/v1/episodes/{episode_id}/grades", json={"grader": "replay"})

    greedy = visitor()
    sessions = [Native(greedy, options={"goal": 1}) for _ in range(4)]
    episodes = [ok(each.step())["episode_id"] for each in sessions]
    with service.without_worker():
        assert [ask(greedy, each).status_code for each in episodes[:2]] == [202, 202]
        assert "address may have 2 queued" in refused(ask(greedy, episodes[2], service.proxied), 429, "over_quota")
        refused(sessions[0].reset(graders=["replay"]), 429, "over_quota")
        ok(ask(visitor(), episodes[3]), 202)
    eventually(lambda: ask(greedy, episodes[2]).status_code == 202)


def test_a_visitor_can_neither_list_sessions_nor_close_them_together(visitor):
    http = visitor()
    session = Native(http)
    for method, query in [
        *itertools.product(("GET", "DELETE"), ("", "env=moody&owner=public")),
        ("DELETE", "all=true"),
    ]:
        refused(http.request(method, f"/v1/sessions?{query}"), 403, "forbidden")
    ok(session.step())


def test_an_episodes_id_gives_nobody_its_session(service, visitor):
    player, reader = visitor(), visitor()
    session = Native(player, options={"goal": 2})
    ok(session.step())
    path, replies = f"/v1/episodes/{session.first['episode_id']}", []

    def try_everything():
        """Every route, with the ids that the reader has or can get."""
        fork = ok(reader.post(f"{path}/fork", json={"step": 1}), 201)["sessions"][0]
        assert ok(Native.of(reader, fork["session_id"]).step())["done"]
        job = reader.post(f"{path}/grades", json={"grader": "replay"})
        if job.is_success:
            eventually(lambda: ok(reader.get(f"/v1/jobs/{job.json()['job_id']}"))["status"] == "done")
        replies.extend([job, reader.get(f"/v1/episodes/{fork['episode_id']}"), reader.get(f"/ui{path[3:]}")])
        replies.append(reader.get(f"/envs/moody/sessions/{fork['session_id']}/state"))
        ids = {"episode_id": session.first["episode_id"], "job_id": job.json().get("job_id", "0")}
        for route, methods in ok(reader.get("/openapi.json"))["paths"].items():
            filled = route.format_map(defaultdict(lambda: ids["episode_id"], ids))
            replies.extend(reader.request(method, filled) for method in methods)
        refused(reader.delete(f"{path}/session"), 403, "forbidden")
        assert ok(reader.get(path))["session_id"] is None

    try_everything()
    assert ok(session.step())["done"]
    with service.redis() as redis:
        eventually(lambda: not redis.exists(layout.episode_key(session.first["episode_id"])))
    try_everything()
    assert [each.url for each in replies if session.id in f"{each.headers.multi_items()} {each.text}"] == []
    assert ok(service.http.get(service.local + path))["session_id"] == session.id
    ok(session.reset())
    assert session.close().status_code == 204
    refused(session.step(), 404, "not_found")


def test_an_evaluations_episode_does_not_name_the_run_from_which_its_session_ids_follow(service, visitor, tmp_path):
    flags = ["--policy", "random", "--episodes", 1, "--max-steps", 2, "--json", "--out", tmp_path]
    report = json.loads(service.command("eval", "counter", *flags, check=True).stdout)
    episode = visitor().get(f"/v1/episodes/{report['results'][0]['episode_id']}")
    assert ok(episode)["labels"] == {"policy": "random"}
    assert report["run_id"] not in episode.text


def test_a_visitors_traces_may_be_as_large_as_an_action(visitor):
    def trace(mib):
        return {"messages": [{"role": "user", "content": "x" * int(mib * 2**20)}]}

    session, path = Native(http := visitor()), "/v1/sessions/{}/trace"
    assert "2,097,152" in refused(session.step(trace=trace(2)), 413, "too_large")
    ok(http.post(path.format(session.id), json={"trace": trace(1)}))
    assert "between two steps" in refused(
        http.post(path.format(session.id), json={"trace": trace(1)}), 413, "too_large"
    )
    ok(session.step(trace=trace(1.9)))
    assert len(ok(visitor().get(f"/v1/episodes/{session.first['episode_id']}"))["steps"][1]["trace"]["messages"]) == 2
