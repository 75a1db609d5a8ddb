"""The `tolerate` option, which decides the findings to ignore in a user's file."""

import re

from envhost_configdebug.common.base import AnyFormat, Finding
from envhost_configdebug.files.reading import MeteredReader, ParsedFile, read
from envhost_configdebug.files.repair import repair_steps

_MAX_REFUSALS = 30


def in_working_file(format: AnyFormat, reading: ParsedFile) -> tuple[AnyFormat, ParsedFile]:
    """Tolerates every finding that a working file could have. Returns the new format and the file parsed with it.

    A parser stops at its first error, so the file is parsed repeatedly until no new finding appears. Nothing is
    tolerated in a file without content, because an empty answer would then count as its repair.
    """
    if reading.facts is not None and not re.search(r"\w", format.without_comments(reading.text)):
        return format, reading
    for _ in range(_MAX_REFUSALS):
        new = {each.message for each in reading.findings if _may_work(format, each)} - format.tolerated
        if not new:
            break
        format = format.with_tolerated(format.tolerated | new)
        reading = read(format, reading.text)
    return format, reading


def _may_work(format: AnyFormat, finding: Finding) -> bool:
    return finding.advisory or finding.silent or not format.cannot_run_with(finding)


def in_broken_file(format: AnyFormat, reading: ParsedFile) -> list[AnyFormat]:
    """Returns two formats, the more tolerant first. Neither tolerates ordinary findings, since any may be the fault.

    The first tolerates advisory findings, comments in JSON, and findings that other files would resolve. The second
    tolerates only the advisory findings of the parsed file.
    """
    versions = repair_steps(MeteredReader(format), reading, {}) if reading.facts is None else [reading]
    unreadable = [each for version in versions if version.facts is None for each in version.findings]
    parsed = next((version for version in versions if version.facts is not None), None)
    advisory = [each for each in parsed.findings if each.advisory] if parsed else []
    left = format.left_to_other_files(parsed.tree, parsed.findings) if parsed else ()
    widest = [*advisory, *left, *(each for each in unreadable if each.advisory)]
    return [format.with_tolerated(each.message for each in findings) for findings in (widest, advisory)]
