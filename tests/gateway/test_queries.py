"""Query parameters: a native route refuses those that it does not know."""

import re

import pytest

from harness.calls import Native, new_id, ok, refused, socket


def test_every_native_route_names_an_unknown_parameter_and_the_known_ones(service):
    paths = {path: each for path, each in ok(service.http.get("/openapi.json"))["paths"].items() if "/v1/" in path}
    assert "/v1/episodes" in paths
    for path, methods in paths.items():
        for method, about in methods.items():
            response = service.http.request(method, re.sub("{.*?}", "x", path), params={"min_reward": 0.5})
            declared = [each["name"] for each in about.get("parameters", ()) if each["in"] == "query"]
            if method == "get" and not declared:
                assert "min_reward" not in response.text, path
                continue
            unknown, known = refused(response, 422, "invalid").split("; this route takes ")
            assert (unknown, known) == ("unknown query parameter 'min_reward'", ", ".join(declared) or "none"), path


def test_the_document_tells_a_data_sets_row_from_a_row_of_statistics(service):
    document = ok(service.http.get("/openapi.json"))
    response = document["paths"]["/v1/episodes/{episode_id}/row"]["get"]["responses"]["200"]
    name = response["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    assert set(document["components"]["schemas"][name]["properties"]) == {"index", "data_digest", "values"}


@pytest.mark.parametrize(
    ("query", "named"),
    [("env=moody&Env=a&sead=3", "'Env', 'sead'"), ("flag", "'flag'"), ("%ff%0a=1", r"'�\n'"), ("=1", "''")],
)
def test_each_unknown_name_is_given(service, query, named):
    assert f"parameter {named};" in refused(service.http.get(f"/v1/episodes?{query}"), 422, "invalid")


def test_a_step_with_a_query_is_not_taken(service):
    session = Native(service.http)
    for query in ("step=1", "session_id=other"):
        refused(service.http.post(f"/v1/sessions/{session.id}/step?{query}", json={"action": {}}), 422, "invalid")
    assert ok(service.http.post(f"/v1/sessions/{session.id}/step?", json={"action": {}}))["step"] == 1


def test_only_a_list_takes_several_values(service):
    assert "seed: it takes one value" in refused(service.http.get("/v1/episodes?seed=3&seed=4"), 422, "invalid")
    ok(service.http.get("/v1/episodes?seed=3&seed=3&status=live&status=lost&label=a=1&label=b=2"))


def test_other_routes_ignore_what_they_do_not_know(service):
    base = f"/envs/moody/sessions/{new_id()}"
    for path in ("/health", "/metrics", "/", "/ui/episodes", "/openapi.json", "/v1/envs", f"{base}/schema"):
        assert service.http.get(f"{path}?__theme=dark").status_code == 200
    ok(service.http.post(f"{base}/reset?a=1"))
    assert ok(service.http.post(f"{base}/step?a=1", json={"add": 2}))["observation"]["total"] == 2
    with socket(service, f"{base}/ws?a=1") as opened:
        assert opened.ask({"type": "state"})["data"]["total"] == 2
