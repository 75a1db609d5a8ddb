"""Validators for names, labels, quantities and addresses."""

import ipaddress
import re
from collections.abc import Callable
from decimal import Decimal

Check = Callable[[str], str | None]
"""Returns the error in a string, or None."""

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_WORD = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_ENDS = "and must start and end with an alphanumeric character"
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,3}))?"
)
_MULTIPLES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate("num kMGTPE", -3)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}


def matching(pattern: str, longest: int, rule: str) -> Check:
    compiled = re.compile(pattern, re.ASCII)

    def check(text: str) -> str | None:
        if len(text) > longest:
            return f"must be no more than {longest} characters"
        return None if compiled.fullmatch(text) else rule

    return check


dns_label = matching(
    _LABEL, 63, f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', {_ENDS}"
)
_SUBDOMAIN_RULE = (
    f"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', {_ENDS}"
)
subdomain = matching(_SUBDOMAIN, 253, _SUBDOMAIN_RULE)
cron_job_name = matching(_SUBDOMAIN, 52, _SUBDOMAIN_RULE)
job_name = matching(_SUBDOMAIN, 63, _SUBDOMAIN_RULE)
external_name = matching(rf"{_SUBDOMAIN}\.?", 254, _SUBDOMAIN_RULE)
host = matching(rf"(?![0-9]+(?:\.[0-9]+){{3}}$)(?:\*\.)?{_SUBDOMAIN}", 253, f"must be a DNS name: {_SUBDOMAIN_RULE}")
service_name = matching(
    rf"(?=[a-z]){_LABEL}",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, "
    "and end with an alphanumeric character",
)
path_segment = matching(r"(?!\.\.?$)[^/%]+", 1024, "may not be '.' or '..', or contain '/' or '%'")
label_key = matching(
    rf"(?:{_SUBDOMAIN}/)?{_WORD}",
    317,
    f"name part must be at most 63 alphanumeric characters, '-', '_' or '.', {_ENDS}, with an optional DNS prefix",
)
label_value = matching(
    f"(?:{_WORD})?",
    63,
    f"a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', {_ENDS}",
)
port_name = matching(
    r"(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*",
    15,
    "must contain only alpha-numeric characters (a-z, 0-9) and single hyphens between them, and at least one letter",
)
config_key = matching(
    r"(?!\.$|\.\.)[-.\w]+", 253, "a valid config key must consist of alphanumeric characters, '-', '_' or '.'"
)
variable_name = matching(
    "[ -<>-~]+",
    32768,
    "a valid environment variable name must consist only of printable ASCII characters other than '='",
)
header_name = matching("[-A-Za-z0-9]+", 8192, "a valid HTTP header must consist of alphanumeric characters or '-'")
absolute_path = matching("(?s)/.*", 8192, "must be an absolute path")
relative_path = matching(r"(?s)(?!/|(?:.*/)?\.\.(?:/|$)).*", 4096, "must be a relative path, without '..'")
percent = matching("[0-9]+%", 10, "a valid percent string must be a numeric string followed by an ending '%'")
field_path = matching(
    r"metadata\.(?:name|namespace|uid|(?:labels|annotations)\['[^']+'])|spec\.(?:nodeName|serviceAccountName|host)"
    r"|status\.(?:host|pod)IPs?",
    400,
    "field label not supported",
)
resource_field = matching(
    r"(?:limits|requests)\.(?:cpu|memory|ephemeral-storage|hugepages-\w+)",
    63,
    "must be such as limits.cpu or requests.memory",
)
resource_name = matching(
    rf"cpu|memory|ephemeral-storage|hugepages-\w+|{_SUBDOMAIN}/{_WORD}",
    317,
    "must be a standard resource for containers, such as cpu or memory, or a fully qualified name",
)
image = matching(
    r"(?:(?:[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+])(?::[0-9]+)?/)?[a-z0-9]++(?>(?:[./]|__?|-+)[a-z0-9]++)*+"
    r"(?::\w[\w.-]{0,127})?(?:@[a-z0-9]+:[0-9a-fA-F]{32,})?",
    512,
    "invalid reference format: the kubelet fails with InvalidImageName",
)


def annotation_key(text: str) -> str | None:
    return label_key(text.lower())


def ip_address(text: str) -> str | None:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"
    return None


def cluster_ip(text: str) -> str | None:
    return None if text == "None" else ip_address(text)


def cidr(text: str) -> str | None:
    address, _, length = text.partition("/")
    valid = (
        not ip_address(address) and re.fullmatch("[0-9]{1,3}", length) and int(length) <= (128 if ":" in text else 32)
    )
    return None if valid else "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"


def quantity(text: str) -> Decimal | None:
    """Parses a quantity such as `500m`, `0.5` or `128Mi`. Returns None if it is invalid."""
    found = _QUANTITY.fullmatch(text.strip())
    if not found:
        return None
    number, suffix, exponent = found.groups()
    return Decimal(number) * _MULTIPLES[suffix or " "] * Decimal(10) ** int(exponent or 0)
