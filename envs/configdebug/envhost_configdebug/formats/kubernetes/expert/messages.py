"""Formats a finding as `kubectl apply` does: without a suggestion, and with a line number only for a YAML error."""

import json
import re

from envhost_configdebug.common.base import Finding
from envhost_configdebug.documents.checks import CHECK

_UNMATCHED = "`selector` does not match template `labels`"
_REWORDINGS = (
    (r"; this file declares .*|; the pods here have .*", ""),
    (r" is not among the volumes", ""),
    (r"; (?:megabytes are|give it) .*", ""),
    (r"\.requests\.\w+: Invalid value: \"?([\w.]+)\"?(?=: must be less)", r'.requests: Invalid value: "\1"'),
    (
        r"\.value(?:From)?: Forbidden: may not be specified together with `value(?:From)?`",
        '.valueFrom: Invalid value: "": may not be specified when `value` is not empty',
    ),
    (r'^(\w+ ".*" is invalid)', r"The \1"),
)


def report(finding: Finding) -> str:
    if finding.code == CHECK:
        return finding.message
    if finding.code in ("syntax", "duplicate-key", "unknown-anchor"):
        return f"error converting YAML to JSON: yaml: line {finding.line}: {finding.message}"
    message = finding.message[:1000]
    if finding.code == "selector":
        labels = json.dumps(finding.data.expected.value, separators=(",", ":"))
        message = f"{message.partition(': ')[0]}: spec.template.metadata.labels: Invalid value: {labels}: {_UNMATCHED}"
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return message
