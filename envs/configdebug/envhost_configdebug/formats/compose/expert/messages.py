"""Formats a finding as `docker compose` does: without a suggestion, and with a line number only for a YAML error."""

import re

from envhost_configdebug.common.base import Finding
from envhost_configdebug.documents.checks import CHECK

_INVALID = ": invalid compose project"
_REWORDINGS = (
    (r"; use one of .*", ""),
    (r'depends on service (".*"), which its profiles switch off', r"depends on undefined service \1"),
    (r'(depends on undefined service ".*")$', rf"\1{_INVALID}"),
    (r'(refers to undefined \w+) "(.*)"$', rf"\1 \2{_INVALID}"),
    (r'^service ".*": (?=dependency cycle)', ""),
    (
        r"^services\.(.*)\.network(?:s|_mode): mutually exclusive.*",
        rf"service \1 declares mutually exclusive `network_mode` and `networks`{_INVALID}",
    ),
    (
        r"^services\.(.*)\.container_name: can't be set on .*",
        rf"services.deploy.replicas: can't set container_name and \1 as container name must be unique{_INVALID}",
    ),
)


def report(finding: Finding) -> str:
    if finding.code == CHECK:
        return finding.message
    if finding.code in ("syntax", "duplicate-key", "unknown-anchor"):
        return f"yaml: line {finding.line}: {finding.message}"
    message = finding.message[:1000]
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return message
