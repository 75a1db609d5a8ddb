"""A user's file may be very short, and one that is too large is called so."""

import pytest

from tests.support.configdebug import FORMATS, accepted, each_format, refusal


@pytest.mark.parametrize(
    ("file_type", "text"),
    [
        *((name, format.minimal) for name, format in FORMATS.items()),
        ("yaml", "ignore:\n  - docs/\n"),
        ("yaml", "- one"),
        ("yaml", "[]\n"),
        ("json", "{}"),
        ("json", "[]\r\n"),
        ("compose", "include: [other.yaml]\n"),
        ("nginx", "include tls.conf;\n"),
        ("nginx", "more_clear_headers Server;\n"),
    ],
)
def test_a_very_short_file_has_room_for_a_fault(file_type, text):
    accepted(file_type, text)


@each_format
@pytest.mark.parametrize("option", ["config", "broken_config"])
def test_a_file_past_the_limit_is_called_too_large_and_not_invalid(file_type, option):
    message = refusal(file_type, **{option: FORMATS[file_type].minimal + "é" * 140_000})
    assert message == "this file is too large to be used: the file is larger than 256 KiB"
