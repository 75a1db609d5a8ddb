"""The dashboard's pages and files, without a browser."""

import re
from pathlib import Path

import pytest

from envhost_gateway import dashboard
from harness.calls import Native, ok, refused

PAGES = ["/", *(f"/ui/{each}" for each in ("episodes", "episodes/x", "playground", "jobs", "runs", "runs/x", "keys"))]


@pytest.mark.parametrize("path", PAGES)
def test_a_page_has_its_policy_and_all_its_files(service, path):
    page = service.http.get(path)
    assert re.match("default-src 'none'; script-src 'self' 'sha256-[^' ]+';", page.headers["content-security-policy"])
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    files = re.findall(r'"([./]+/ui/static/[^"]+)"', page.text)
    assert len(files) > 5
    assert {service.http.get(page.url.join(each)).status_code for each in files} == {200}


def test_the_chart_library_comes_from_its_package_and_is_cached(service):
    first = service.http.get("/ui/static/lib/chart.js")
    assert (first.headers["content-encoding"], len(first.text) > 10_000) == ("gzip", True)
    assert service.http.get(first.url, headers={"If-None-Match": first.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("name", ["%2e%2e/assets.py", "%2e%2e/templates/base.html", "/api.js", "pages", "%00"])
def test_only_the_listed_files_are_served(service, name):
    refused(service.http.get(f"/ui/static/{name}"), 404, "not_found")


def test_no_script_parses_markup():
    scripts = list(Path(dashboard.__file__).parent.rglob("*.js"))
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|srcdoc|\beval\(")
    assert scripts
    assert [path.name for path in scripts if sinks.search(path.read_text())] == []


def test_ending_an_earlier_episodes_session_leaves_the_current_one(service):
    session = Native(service.http)
    ok(session.reset())
    assert service.http.delete(f"/v1/episodes/{session.first['episode_id']}/session").status_code == 204
    ok(session.step())
