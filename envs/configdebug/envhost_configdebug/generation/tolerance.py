"""The `tolerate` option: which findings in a user's file are left as they are."""

from envhost_configdebug.common.base import AnyFormat
from envhost_configdebug.files.mending import mend
from envhost_configdebug.files.reading import Reader, Reading


def in_working_file(reading: Reading) -> list[str]:
    """The messages of the findings that the file can run with."""
    return [finding.message for finding in reading.findings if finding.advisory or finding.silent]


def in_broken_file(format: AnyFormat, reading: Reading) -> list[str]:
    """The same, once it parses. A silent fault is not among them, since it may be what is broken."""
    versions = mend(Reader(format), reading, {}) if reading.facts is None else [reading]
    findings = next((each.findings for each in versions if each.facts is not None), [])
    return [finding.message for finding in findings if finding.advisory]
