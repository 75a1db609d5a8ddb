"""`ENVHOST_ROOT_PATH` as a setting, and relative links. tests/dashboard/test_prefix.py has them behind nginx."""

import pytest

from envhost_gateway.settings import Settings
from harness.calls import refused


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/", ""),
        ("/envhost/", "/envhost"),
        ("/user/a%40b/x", "/user/a@b/x"),
        ("/v10", "/v10"),
        ("/a" * 500, "/a" * 500),
    ],
    ids=lambda text: text[:20],
)
def test_a_prefix_is_read_as_a_request_has_it(given, path):
    assert Settings(root_path=given).root_path == path


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        *((each, "begins with a slash") for each in ("envhost", "https://a.test/b", "//a.test", "/a/../b", "/a?b")),
        ("/envs", "cannot begin with /envs"),
        ("/docs", "cannot begin with /docs"),
        ("/v1/rl", "cannot begin with /v1"),
        ("/" + "a" * 1000, "at most 1000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_prefix_that_cannot_work_is_refused(given, problem):
    with pytest.raises(ValueError, match=problem):
        Settings(root_path=given)


def test_no_page_is_made_for_an_address_of_any_depth(service):
    page = service.http.get("/ui" + "/a" * 15)
    assert (page.status_code, '"' + "../" * 15 + "ui/static/" in page.text) == (404, True)
    refused(service.http.get("/ui" + "/a" * 16), 404, "not_found")
