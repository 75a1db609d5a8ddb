"""The `tolerate` option: which findings in a user's file are left as they are."""

import re

from envhost_configdebug.common.base import AnyFormat, Finding
from envhost_configdebug.files.reading import MeteredReader, ParsedFile, read
from envhost_configdebug.files.repair import repair_steps

_MOST_REFUSALS = 30


def in_working_file(format: AnyFormat, reading: ParsedFile) -> tuple[AnyFormat, ParsedFile]:
    """The format that tolerates all that the file can run with, and its reading of the file.

    A parser stops at its first refusal, so it is asked again until it reads the file or repeats itself.
    A file that says nothing gets no tolerance, or the empty answer would be its repair.
    """
    if reading.facts is not None and not re.search(r"\w", format.without_comments(reading.text)):
        return format, reading
    for _ in range(_MOST_REFUSALS):
        new = {each.message for each in reading.findings if _may_work(format, each)} - format.tolerated
        if not new:
            break
        format = format.with_tolerated(format.tolerated | new)
        reading = read(format, reading.text)
    return format, reading


def _may_work(format: AnyFormat, finding: Finding) -> bool:
    return finding.advisory or finding.silent or not format.cannot_run_with(finding)


def in_broken_file(format: AnyFormat, reading: ParsedFile) -> list[AnyFormat]:
    """Formats that tolerate less and less. Most findings are tolerated by none, since they may be what is broken.

    The first passes over comments in JSON and what a part leaves to other files. The last counts those as faults.
    """
    versions = repair_steps(MeteredReader(format), reading, {}) if reading.facts is None else [reading]
    unreadable = [each for version in versions if version.facts is None for each in version.findings]
    parsed = next((version for version in versions if version.facts is not None), None)
    advisory = [each for each in parsed.findings if each.advisory] if parsed else []
    left = format.left_to_other_files(parsed.tree, parsed.findings) if parsed else ()
    widest = [*advisory, *left, *(each for each in unreadable if each.advisory)]
    return [format.with_tolerated(each.message for each in findings) for findings in (widest, advisory)]
