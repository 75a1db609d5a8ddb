"""Semantic faults in an nginx file. A fault is used only if a rule or a requirement detects it."""

import random
import re
from collections.abc import Iterator
from functools import partial

from envhost_configdebug.common.base import Fault, FaultKind
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx.expert.routing import destination, in_force, own, sections
from envhost_configdebug.formats.nginx.expert.rules import TIMEOUTS, put, zones
from envhost_configdebug.formats.nginx.syntax import edits
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.validation.addresses import PASSES
from envhost_configdebug.formats.nginx.validation.errors import parameter
from envhost_configdebug.formats.nginx.validation.locations import match_of

Faults = Iterator[Fault]
_MISTAKEN_UNITS = {
    "client_max_body_size": {"m": "k"},
    "proxy_cache_valid": {"m": "M"},
    "expires": {"d": "h", "h": "m"},
    **{name: {"s": "ms"} for name in TIMEOUTS},
}


def _all(config: Config, *names: str) -> list[Directive]:
    return [each for each in config.directives if each.name in names and each.args and not each.is_entry]


def swapped(text: str, first: Directive, second: Directive) -> list[Edit]:
    pairs = ((first, second), (second, first))
    return [Edit(one.head.start, one.end, edits.source(text, other)) for one, other in pairs]


def with_arguments_swapped(text: str, block: Directive) -> list[Edit]:
    """Exchanges the first and last arguments."""
    first, last = block.args[0], block.args[-1]
    return [put(first, edits.written(text, last)), put(last, edits.written(text, first))]


def _other_zone(kind: str, text: str, config: Config, rng: random.Random) -> Faults:
    names = [f"zone={name}" for name in zones(config, kind)]
    for each in _all(config, "limit_req"):
        if word := parameter(each, "zone"):
            yield from (Fault([put(word, name)]) for name in names if name != word.value)


def _swapped_map(text: str, config: Config, rng: random.Random) -> Faults:
    return (Fault(with_arguments_swapped(text, each)) for each in _all(config, "map"))


def _format_after_use(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _all(config, "log_format"):
        logs = own(each.parent, "access_log") if each.parent else []
        yield from (Fault(swapped(text, each, log)) for log in logs if log.values[1:2] == each.values[:1])


def _second_default(text: str, config: Config, rng: random.Random) -> Faults:
    listens = _all(config, "listen")
    taken = {each.values[0] for each in listens if "default_server" in each.values}
    for each in listens:
        if each.values[0] in taken and "default_server" not in each.values:
            yield Fault([Edit(each.args[-1].end, each.args[-1].end, " default_server")])


def _hash_with_backup(text: str, config: Config, rng: random.Random) -> Faults:
    for upstream in _all(config, "upstream"):
        if any("backup" in each.values for each in upstream.children):
            methods = ["hash $remote_addr consistent", "hash $request_uri", "ip_hash"]
            yield from (Fault([put(each.head, rng.choice(methods))]) for each in upstream.named("least_conn"))


def _uri_part(in_named: bool, text: str, config: Config, rng: random.Random) -> Faults:
    """Adds or removes the URI in `proxy_pass`.

    The location's own prefix and `$request_uri` are equivalent to no URI.
    """
    for each in _all(config, "proxy_pass"):
        word, prefix = each.args[0], match_of(each.parent)[1] if each.parent and each.context == "location" else ""
        if not prefix or prefix.startswith("@") != in_named:
            continue
        if destination(each).uri:
            yield Fault([put(word, word.value.removesuffix("/"))])
        else:
            whole = [[put(word, word.value + ending)] for ending in (prefix, "$request_uri")]
            yield Fault([put(word, f"{word.value}/")], alternatives=whole)


def _wrong_upstream(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _all(config, *PASSES):
        host = destination(each).host
        others = [name for upstream in in_force(each, "upstream") if (name := upstream.values[0]) != host]
        if others:
            yield Fault([edits.replace_part(text, each.args[0], host, rng.choice(others))])


def _neighbours_port(text: str, config: Config, rng: random.Random) -> Faults:
    machines = [each.args[0] for upstream in sections(config, "upstream") for each in own(upstream, "server")]
    ports = [word.value.rpartition(":")[2] for word in machines]
    for word, port in zip(machines, ports, strict=True):
        if others := [each for each in ports if each != port]:
            yield Fault([put(word, word.value.removesuffix(port) + rng.choice(others))])


def _root_for_alias(text: str, config: Config, rng: random.Random) -> Faults:
    return (Fault([put(each.head, "root")]) for each in _all(config, "alias"))


def _pattern_takes_over(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _all(config, "location"):
        if each.values[0] == "^~" and each.named("alias"):
            yield Fault([edits.delete_word(text, each.args[0])])


def _wrong_unit(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _all(config, *_MISTAKEN_UNITS):
        found = re.fullmatch(r"(\d+)([a-z])", each.values[-1])
        if found and (unit := _MISTAKEN_UNITS[each.name].get(found[2])):
            yield Fault([put(each.args[-1], found[1] + unit)])


def _guards(config: Config) -> Iterator[list[Directive]]:
    """Yields each `allow` with the `deny` that follows it, where a block has just those two."""
    found = (own(each.parent, "allow", "deny") for each in _all(config, "allow") if each.parent)
    return (rules for rules in found if [each.name for each in rules] == ["allow", "deny"])


def _deny_first(text: str, config: Config, rng: random.Random) -> Faults:
    return (Fault(swapped(text, allow, deny)) for allow, deny in _guards(config))


def _opened_to_all(text: str, config: Config, rng: random.Random) -> Faults:
    """Allows the wrong network, and adds `allow all` as a workaround."""
    networks = [each.values[0] for each in _all(config, "allow", "set_real_ip_from")]
    for allow, deny in _guards(config):
        if others := [each for each in networks if each != allow.values[0]]:
            yield Fault([put(allow.args[0], rng.choice(others)), edits.insert_before(text, deny, "allow all;")])


def _lost_header(setter: str, text: str, config: Config, rng: random.Random) -> Faults:
    for each in _all(config, setter):
        location = each.parent
        if location and location.name == "location" and location.parent and len(location.named(setter)) > 1:
            inherited = [outer.values for outer in in_force(location.parent, setter)]
            if each.values in inherited:
                yield Fault([edits.delete(text, each)])


def _neighbours_certificate(text: str, config: Config, rng: random.Random) -> Faults:
    pairs = [own(each, "ssl_certificate", "ssl_certificate_key") for each in sections(config, "server")]
    pairs = [pair for pair in pairs if len(pair) == 2]
    for pair, other in zip(pairs, pairs[1:] + pairs[:1], strict=True):
        yield Fault([put(mine.args[0], theirs.values[0]) for mine, theirs in zip(pair, other, strict=True)])


def _redirect_loop(text: str, config: Config, rng: random.Random) -> Faults:
    for each in _all(config, "return"):
        if found := re.fullmatch(r"https://([\w.-]+)\$request_uri", each.values[-1]):
            looping = f"https://{rng.choice(['$host', '$server_name'])}$request_uri"
            same = put(each.args[-1], f"$scheme://{found[1]}$request_uri")
            yield Fault([put(each.args[-1], looping)], alternatives=[[same]])


KINDS: list[FaultKind[Config]] = [
    FaultKind(name, "expert", inject, harm)
    for name, inject, harm in (
        ("zone-of-another-kind", partial(_other_zone, "limit_conn_zone"), ""),
        ("swapped-map", _swapped_map, ""),
        ("format-after-use", _format_after_use, ""),
        ("second-default-server", _second_default, ""),
        ("hash-with-backup", _hash_with_backup, ""),
        ("uri-in-named-location", partial(_uri_part, True), ""),
        ("wrong-upstream", _wrong_upstream, "Requests go to another service."),
        ("neighbours-port", _neighbours_port, "One machine refuses every connection."),
        ("proxy-slash", partial(_uri_part, False), "The service is asked for another path."),
        ("root-for-alias", _root_for_alias, "Files are looked for in a folder that is not there."),
        ("pattern-takes-over", _pattern_takes_over, "A regular expression's location takes a prefix's requests."),
        ("wrong-unit", _wrong_unit, "A size or a time is far from what was agreed."),
        ("wrong-zone", partial(_other_zone, "limit_req_zone"), "Clients are held to another route's rate."),
        ("deny-first", _deny_first, "Everybody is locked out."),
        ("opened-to-all", _opened_to_all, "Everybody is let in, which hides that the wrong network is allowed."),
        ("lost-response-header", partial(_lost_header, "add_header"), "A location's responses lack a header."),
        ("lost-request-header", partial(_lost_header, "proxy_set_header"), "A service is not sent a header."),
        ("neighbours-certificate", _neighbours_certificate, "Clients refuse the certificate of another host."),
        ("redirect-loop", _redirect_loop, "A host redirects to itself."),
    )
]
