"""Splitting JSON that no decoder accepts. test_batch.py shows what that does for a batch."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envhost import EnvhostError
from envhost_gateway.episodes.json_parts import fields_of, items_of

TEXTS = st.text('\\"[]{},: a\né😀\ud83d', max_size=6)
VALUES = st.recursive(
    st.none() | st.floats() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8
)


@settings(max_examples=300)
@given(values=st.lists(VALUES, max_size=4), indent=st.sampled_from([None, 1]), gap=st.sampled_from(["", " \r\n\t"]))
def test_the_parts_are_those_that_were_joined(values, indent, gap):
    parts = [json.dumps(each, indent=indent) for each in (*values, float("nan"))]
    array = f"{gap}[{gap}{f'{gap},{gap}'.join(parts)}{gap}]{gap}"
    assert [bytes(each).decode() for each in items_of(array.encode())] == parts
    named = {f'"{number}\\': part for number, part in enumerate(parts)}
    members = ",".join(f"{gap}{json.dumps(name)}{gap}:{gap}{part}" for name, part in named.items())
    assert {name: bytes(part).decode() for name, part in fields_of(f"{{{members}}}".encode())} == named


@pytest.mark.parametrize(
    "text",
    ["", "[", "[NaN", "[NaN}", "[NaN]]", "[NaN] 1", "[NaN],[1]", "[NaN,]", "[,NaN]", "[{}{}]", "[{} 1]", "[[NaN]",
     '["a]', '[{"a":"b"c"},{},{"a":"b"c"}]', "{}", "NaN"],
)  # fmt: skip
def test_an_array_whose_parts_cannot_be_told_apart_is_refused(text):
    with pytest.raises(EnvhostError):
        list(items_of(text.encode()))
