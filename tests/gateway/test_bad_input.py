"""Seeded damage to good requests, on every route and socket: no 500, no hang, and a refusal changes nothing."""

import json
import random
import re

import pytest

from harness.calls import Native, ok, socket

NASTY = [
    b'"\xff\xfe"', b'"\\ud800"', b'"\\u0000"', b'"\x00"', b"NaN", b"-Infinity", b"1e999", b"9" * 5000, b"-1", b"0.5",
    str(2**63).encode(), b"null", b"true", b'""', b"[]", b"{}", b'"' + b"x" * 70_000 + b'"', b'"../\xe2\x80\xae%"',
    b"[" * 100_000 + b"]" * 100_000, b"[" * 100_000, b'{"a":' * 300 + b"1" + b"}" * 300, b'{"\\u0000":"\\u0000"}',
]  # fmt: skip
IN_A_URL = ["%00", "%ff", "%ED%A0%80", "x" * 3000, "-1", "9" * 30, "nan", "a%3D%00", "%27%22", "%0A", "²", "0" * 32]
RESET = {"task": "add", "split": "test", "seed": 1, "options": {"goal": 900}, "labels": {"a": "b"}, "graders": []}
ACTION = {"add": 0, "do": "", "extra": {"a": [1]}}
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "step", "arguments": ACTION}}
BODIES = {
    "/v1/sessions": {"env": "moody", "request_id": "r", **RESET},
    "/v1/sessions/{session_id}/step": {"action": ACTION, "step": None, "episode_id": None},
    "/v1/sessions/{session_id}/reset": {"request_id": None, **RESET},
    "/v1/sessions/{session_id}/fork": {"step": 0, "count": 1, "labels": {"a": "b"}},
    "/v1/episodes/{episode_id}/fork": {"step": 0, "count": 1},
    "/v1/episodes/{episode_id}/grades": {"grader": "replay"},
    "/v1/envs/{name}/render": {"observations": [{"total": 1, "luck": 1, "padding": 1}], "form": "text", "version": "1"},
    "/v1/keys": {"name": "a", "max_sessions": 1, "max_steps_per_s": 1.5},
    "/v1/runs/{run_id}": {"kind": "eval", "env": "moody", "status": "running", "settings": {"a": 1}, "summary": {}},
    "/v1/runs/{run_id}/points": {"points": [{"step": 1, "values": {"reward": 1}}]},
    "/envs/moody/sessions/{session_id}/reset": {"task": "add", "seed": 1, "goal": 900, "episode_id": "e", "row": 1},
    "/envs/moody/sessions/{session_id}/step": {"action": ACTION},
    "/envs/moody/sessions/{session_id}/mcp": CALL,
    "/envs/moody/moody/task_range": {"split": "test", "start": 1, "stop": 2},
}


def places(value, path=()):
    yield path
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield from places(item, (*path, key))


def damaged(body, rng):
    """The body as JSON, with one value replaced by something nasty, or cut short."""
    holder = [json.loads(json.dumps(body))]
    *way, last = rng.choice(list(places(holder))[1:])
    parent = holder
    for key in way:
        parent = parent[key]
    parent[last] = "HOLE"
    text = json.dumps(holder[0]).encode().replace(b'"HOLE"', rng.choice(NASTY))
    return text[: rng.randrange(len(text))] if rng.random() < 0.05 else text


def is_refusal(reply):
    items = [reply, *reply.get("results", ())]
    return (
        reply.get("type") == "error" or reply.get("result", {}).get("isError") or any("error" in each for each in items)
    )


@pytest.fixture
def session(service):
    session = Native(service.http)
    yield session
    session.close()


@pytest.mark.slow
def test_every_route(service, session):
    rng, document = random.Random(1), ok(service.http.get("/openapi.json"))
    routes = {(method, path): about for path, methods in document["paths"].items() for method, about in methods.items()}
    routes |= {("post", path): {} for path in BODIES if path.startswith("/envs")}
    for (method, path), about in routes.items():
        for _ in range(40 if path in BODIES and method != "get" else 10):
            before = ok(session.latest())
            good = {"session_id": session.id, "episode_id": before["episode_id"], "name": "moody", "run_id": "fuzzed"}
            names = [part.strip("{}") for part in path.split("/") if part.startswith("{")]
            spoilt = method == "delete" or rng.random() < (0.15 if path in BODIES else 0.6)
            url = path.format(**{name: rng.choice(IN_A_URL) if spoilt else good.get(name, "x") for name in names})
            queries = [each["name"] for each in about.get("parameters", ()) if each["in"] == "query"]
            url += f"?{rng.choice(queries)}={rng.choice(IN_A_URL)}" if queries else ""
            body = None if method in ("get", "delete") else damaged(BODIES.get(path, {}), rng)
            response = service.http.request(method, url, content=body)
            assert response.status_code < 500, (method, url[:200], body and body[:300], response.text)
            if not response.is_success:
                assert response.json()["error"]["message"]
                assert ok(session.latest()) == before


def test_half_an_emoji_is_refused_by_name_on_every_transport(service, session):
    base, action = f"/envs/moody/sessions/{session.id}", {"do": "so \ud83d"}
    call = CALL | {"params": {"name": "act", "arguments": action}}
    errors = [
        ok(service.http.post(path, content=json.dumps({"action": action})), 400)["error"]
        for path in (f"/v1/sessions/{session.id}/step", f"{base}/step")
    ]
    with socket(service, f"{base}/ws") as opened:
        errors.append(opened.ask({"type": "step", "data": action})["data"])
    with socket(service, f"{base}/mcp") as opened:
        answers = [opened.ask(call), ok(service.http.post(f"{base}/mcp", content=json.dumps(call)))]
    assert [each["id"] for each in answers] == [call["id"]] * 2
    for error in errors + [each["error"] for each in answers]:
        assert re.search(r"\\ud83d at byte \d+ is a lone surrogate", error["message"])
    assert ok(session.step({"do": "so 😀"}))["step"] == 1


@pytest.mark.parametrize("kind", ["batch", "openenv", "mcp"])
@pytest.mark.slow
def test_every_socket(service, session, kind):
    rng, base = random.Random(kind), f"/envs/moody/sessions/{session.id}"
    ops = [{"op": "step", "action": ACTION}, {"op": "reset", **RESET}, {"op": "fork", "count": 1}]
    frames = [{"type": "step", "data": ACTION}, {"type": "reset", "data": {"seed": 1, "goal": 900}}]
    path, messages = {
        "batch": ("/v1/ws", [{"id": 1, "ops": [op | {"session_id": session.id}]} for op in ops]),
        "openenv": (f"{base}/ws", [*frames, {"type": "mcp", "data": CALL}]),
        "mcp": (f"{base}/mcp", [CALL]),
    }[kind]
    refusals = 0
    with socket(service, path) as opened:
        for _ in range(250):
            before, text = ok(session.latest()), damaged(rng.choice(messages), rng)
            reply = opened.ask(text)
            assert "the gateway failed" not in json.dumps(reply), text[:300]
            if is_refusal(reply):
                refusals += 1
                assert ok(session.latest()) == before, text[:300]
    assert refusals > 100
