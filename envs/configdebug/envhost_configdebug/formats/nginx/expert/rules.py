"""Checks a file against its requirements. Each finding contains the symptom and the candidate repairs."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx.expert import needs
from envhost_configdebug.formats.nginx.expert.routing import (
    Request,
    destination,
    listeners,
    longest_prefix,
    names_of,
    own,
    route,
    sections,
)
from envhost_configdebug.formats.nginx.syntax import edits
from envhost_configdebug.formats.nginx.syntax.lexer import Word
from envhost_configdebug.formats.nginx.syntax.tree import Config, Directive
from envhost_configdebug.formats.nginx.syntax.values import amount
from envhost_configdebug.formats.nginx.validation.errors import parameter
from envhost_configdebug.formats.nginx.validation.locations import match_of

Findings = Iterator[Finding]
TIMEOUTS = ("proxy_read_timeout", "fastcgi_read_timeout", "uwsgi_read_timeout", "grpc_read_timeout")
_HASHES = ("ip_hash", "hash", "random")
_STRANGER = "203.0.113.50"


def unmet(config: Config, requirements: Hints) -> Findings:
    requests: dict[str, Request | None] = {}
    for subject, wanted in requirements.items():
        need, _, target = subject.rpartition(" ")
        if need in _OF_NAMES:
            yield from _OF_NAMES[need](config, target, wanted)
        elif request := requests.get(target) or requests.setdefault(target, route(config, target)):
            yield from _OF_REQUESTS[need](config, request, wanted)
        else:
            yield _symptom(config.root, f"{target}: connection refused")


def _symptom(where: Directive, message: str, *guesses: Sequence[Edit]) -> Finding:
    return Finding(where.line, message, "edits", guesses, silent=True)


def put(word: Word, new: str) -> Edit:
    return Edit(word.start, word.end, new)


def _in_nginx_units(quantity: str) -> str:
    return "".join(count + needs.UNITS[unit] for count, unit in re.findall(r"(\d+) (\D+?)(?= \d|$)", quantity))


def _service(config: Config, request: Request, wanted: str) -> Findings:
    if not (handler := request.handler()):
        yield _symptom(request.block, f"{request.url} reaches no service")
    elif (host := destination(handler).host) != wanted:
        repair = edits.replace_part(config.text, handler.args[0], host, wanted)
        yield _symptom(
            handler, f"{request.url} fails: the service that got the request does not understand it", [repair]
        )


def _path(config: Config, request: Request, wanted: str) -> Findings:
    if (handler := request.handler()) and handler.parent:
        word, prefix = handler.args[0], match_of(handler.parent)[1]
        uri, rest = destination(handler).uri, request.path.removeprefix(prefix)
        if (seen := uri + rest if uri else request.path) != wanted:
            new = word.value.removesuffix(uri) + ("" if wanted == request.path else wanted.removesuffix(rest))
            yield _symptom(
                handler, f'{request.url} gives 404. The service logs: no route for "{seen}"', [put(word, new)]
            )


def _file(config: Config, request: Request, wanted: str) -> Findings:
    folders = request.in_force("root", "alias")
    folder = folders[0].values[0] if folders else "/usr/share/nginx/html"
    is_alias = bool(folders) and folders[0].name == "alias"
    below = request.path.removeprefix(match_of(request.block)[1])
    opened = folder + below if is_alias else folder.removesuffix("/") + request.path
    if opened != wanted:
        prefix = longest_prefix(request.server, request.path)
        guesses = [[put(each.head, "alias")] for each in folders]
        if prefix and prefix is not request.block:
            guesses = [[put(prefix.head, "location ^~")]]
        message = request.logged(f'open() "{opened}" failed (2: No such file or directory)')
        yield _symptom(request.block, message, *guesses)


def _amount(
    names: Sequence[str], kind: str, symptoms: tuple[str, str], config: Config, request: Request, wanted: str
) -> Findings:
    """Checks a size or a time. `symptoms` are those of a value that is too small and too large."""
    handler = request.handler()
    there = request._replace(block=handler.parent) if handler and handler.parent else request
    found, right = there.in_force(*names)[:1], _in_nginx_units(wanted)
    value, due = amount(kind, found[0].values[-1]) if found else None, amount(kind, right)
    if value != due:
        is_more = isinstance(value, int) and isinstance(due, int) and not 0 < value < due
        guesses = [[put(each.args[-1], right)] for each in found]
        yield _symptom((found or [request.block])[0], f"{request.url}: {symptoms[is_more]}", *guesses)


def zones(config: Config, kind: str) -> dict[str, Directive]:
    """Returns the zones that directives of this kind declare, keyed by name."""
    declared = ((each, parameter(each, "zone")) for each in config.directives if each.name == kind)
    return {word.value.removeprefix("zone=").partition(":")[0]: each for each, word in declared if word}


def _rate(config: Config, request: Request, wanted: str) -> Findings:
    rate = f"rate={_in_nginx_units(wanted)}"
    fitting = [f"zone={name}" for name, each in zones(config, "limit_req_zone").items() if rate in each.values]
    used = [word for each in request.in_force("limit_req") if (word := parameter(each, "zone"))]
    if not any(word.value in fitting for word in used):
        message = f"{request.url}: a load test finds that clients are turned away at another rate than was agreed"
        yield _symptom(request.block, message, *([put(word, zone)] for word in used[:1] for zone in fitting))


def _network(config: Config, request: Request, wanted: str) -> Findings:
    rules = request.in_force("allow", "deny")
    said = [(each.name, each.values[0]) for each in rules]
    if said != [("allow", wanted), ("deny", "all")]:
        if next((name for name, who in said if who == "all"), "allow") == "allow":
            message = f"access.log: {_STRANGER} was let in to {request.url}"
        elif next(name for name, who in said if who in ("all", wanted)) == "deny":
            message = request.logged(f"access forbidden by rule, client: {wanted.replace('.0/24', '.17')}")
        else:
            message = f"{request.url}: an audit finds other access rules than were agreed"
        repair = [edits.delete(config.text, each) for each in rules[1:]]
        repair += [Edit(each.head.start, each.end, _only(config.text, each, wanted)) for each in rules[:1]]
        yield _symptom(request.block, message, repair)


def _only(text: str, first: Directive, network: str) -> str:
    return f"allow {network};\n{' ' * (first.head.start - edits.line_start(text, first))}deny all;"


def _redirect(config: Config, request: Request, wanted: str) -> Findings:
    for each in request.in_force("return")[:1]:
        known = {"$scheme": "https", "$host": request.host, "$server_name": request.host, "$request_uri": request.path}
        sent_to = each.values[-1]
        for variable, value in known.items():
            sent_to = sent_to.replace(variable, value)
        if sent_to != wanted:
            result = "curl: (47) Maximum (50) redirects followed" if sent_to == request.url else f"leads to {sent_to}"
            repair = put(each.args[-1], wanted.removesuffix(request.path) + "$request_uri")
            yield _symptom(each, f"{request.url}: {result}", [repair])


def _header(setter: str, message: str, config: Config, request: Request, wanted: str) -> Findings:
    """Checks that a header is set everywhere. A location that sets any header inherits none."""
    outer = [each for each in request._replace(block=request.server).in_force(setter) if each.values[0] == wanted]
    for block in (request.server, *request.server.named("location")):
        headers = own(block, setter)
        if headers and wanted.lower() not in [each.values[0].lower() for each in headers]:
            repair = [
                edits.insert_before(config.text, headers[0], edits.source(config.text, each)) for each in outer[:1]
            ]
            place = match_of(block)[1]
            yield _symptom(block, message.format(request.url + (place if place.startswith("/") else "/")), repair)


def _certificate(config: Config, request: Request, wanted: str) -> Findings:
    files = [each.args[0] for name in ("ssl_certificate", "ssl_certificate_key") for each in request.in_force(name)]
    if repair := [
        put(word, wanted + word.value.rpartition("/")[2]) for word in files if not word.value.startswith(wanted)
    ]:
        message = f"curl: (60) SSL: no alternative certificate subject name matches target host name '{request.host}'"
        yield _symptom(request.server, message, repair)


def _upstreams(config: Config, name: str) -> list[Directive]:
    return [each for each in sections(config, "upstream") if each.values == [name]]


def _port(config: Config, service: str, wanted: str) -> Findings:
    for machine in (each for upstream in _upstreams(config, service) for each in own(upstream, "server")):
        host, _, port = machine.values[0].rpartition(":")
        if port != wanted:
            message = "error.log: [error] connect() failed (111: Connection refused) while connecting to upstream"
            yield _symptom(machine, f'{message}, upstream: "{host}:{port}"', [put(machine.args[0], f"{host}:{wanted}")])


def _balance(config: Config, service: str, wanted: str) -> Findings:
    for upstream in _upstreams(config, service):
        methods = [each for each in upstream.children if each.name in _HASHES]
        if methods or not upstream.named("least_conn"):
            guesses = ([Edit(each.head.start, each.end, "least_conn;")] for each in methods)
            yield _symptom(upstream, f"One machine of {service} is overloaded while another is idle", *guesses)


def _default(config: Config, port: str, wanted: str) -> Findings:
    found = listeners(config, port)
    claims = [word for server, each in found if wanted not in names_of(server) for word in each.args]
    repair = [edits.delete_word(config.text, word) for word in claims if word.value == "default_server"]
    if repair or (found and wanted not in names_of(found[0][0])):
        yield _symptom(found[0][0], f"A request for an unknown name on port {port} reaches the wrong site", repair)


_TOO_LARGE = ("413 Request Entity Too Large", "a body over the agreed limit is let in")
_TIMED_OUT = ("upstream timed out (110: Connection timed out)", "a stalled request is not cut off in time")
_STALE = ("the service is asked again too soon", "answers stay stale long after a change")
_REFETCHED = ("browsers fetch it again too soon", "browsers keep an old copy for too long")
_OF_REQUESTS: dict[str, Callable[[Config, Request, str], Findings]] = {
    needs.SERVICE: _service,
    needs.PATH: _path,
    needs.FILE: _file,
    needs.BODY: partial(_amount, ["client_max_body_size"], "offset", _TOO_LARGE),
    needs.WAIT: partial(_amount, TIMEOUTS, "msec", _TIMED_OUT),
    needs.CACHED: partial(_amount, ["proxy_cache_valid"], "time", _STALE),
    needs.KEPT: partial(_amount, ["expires"], "time", _REFETCHED),
    needs.RATE: _rate,
    needs.NETWORK: _network,
    needs.REDIRECT: _redirect,
    needs.RESPONSE_HEADER: partial(_header, "add_header", "A security scan misses a header on the responses of {}"),
    needs.REQUEST_HEADER: partial(_header, "proxy_set_header", "The service behind {} gives 400: a header is wrong"),
    needs.CERTIFICATE: _certificate,
}
_OF_NAMES: dict[str, Callable[[Config, str, str], Findings]] = {
    needs.PORT: _port,
    needs.BALANCE: _balance,
    needs.DEFAULT: _default,
}
