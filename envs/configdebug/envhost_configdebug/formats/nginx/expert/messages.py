"""Formats a finding as `nginx -t` would, without any suggestion of the repair."""

import re

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.nginx.validation.errors import Place

_ADVICE = re.compile(r', it must be (?!"on").*|: it is defined only further down| to close ".*|, (and takes|so the) .*')
_UNKNOWN_ZONE = re.compile(r'"limit_\w+" zone "(.*)" is unknown')
_WITHOUT_LINE = re.compile(r'unknown ".*" variable|zero size shared memory zone .*')


def comes_last(finding: Finding) -> bool:
    """Returns whether nginx detects the error only after reading the whole file, and so reports no line."""
    return bool(_WITHOUT_LINE.fullmatch(_wording(finding)))


def report(finding: Finding) -> str:
    if finding.silent:
        return _wording(finding)
    return f"nginx: [emerg] {_wording(finding)}" + ("" if comes_last(finding) else f" in nginx.conf:{finding.line}")


def _wording(finding: Finding) -> str:
    zone = _UNKNOWN_ZONE.fullmatch(finding.message)
    if zone and isinstance(finding.data, Place):
        around = (each for block in finding.data.directive.ancestors() for each in block.children)
        if any(f"zone={zone[1]}:" in value for each in around for value in each.values):
            return f'the shared memory zone "{zone[1]}" is already declared for a different use'
        return f'zero size shared memory zone "{zone[1]}"'
    return _ADVICE.sub("", finding.message).replace(" *:", " 0.0.0.0:")
