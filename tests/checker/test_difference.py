import json

import pytest

from envhost.checker.difference import difference

LONG = "word " * 100


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ({"a": [{"b": 1}, {"b": 2}]}, {"a": [{"b": 1}, {"b": 3}]}, "a[1].b was 2, then 3"),
        ({"a": 1}, {"a": 1.0}, "a was 1, then 1.0"),
        ({"a": list(range(500))}, {"a": list(range(501))}, "a[500] was missing, then 500"),
        ({"a": [LONG, "x", "y"]}, {"a": [LONG, "y"]}, "a[1] was 'x', then 'y'"),
        ({"a": LONG, "b": 1}, {"a": LONG}, "b was 1, then missing"),
        ({"m": {"a": 1, "b": 2}}, {"m": {"b": 2, "a": 1}}, "the order of the keys of m was 'a, b', then 'b, a'"),
        (
            {"t": f"{LONG}cat {LONG}"},
            {"t": f"{LONG}dog {LONG}"},
            f"t, at character 501, was '…{LONG[:40]}cat {LONG[:36]}…', then '…{LONG[:40]}dog {LONG[:36]}…'",
        ),
        ({"t": LONG}, {"t": f"{LONG}\n"}, f"t, at character 501, was '…{LONG[:40]}', then '…{LONG[:40]}\\n'"),
    ],
)
def test_a_difference_is_shown_where_it_is(one, other, expected):
    assert difference(json.dumps(one), json.dumps(other)) == expected
