"""Runs `nginx -t` on a sanitised copy of a file."""

import re

from envhost import GradingFailed
from envhost_configdebug.common.base import Declarations, ParseError, ToolVerdict
from envhost_configdebug.common.tools import run_tool
from envhost_configdebug.formats.nginx.stand_in import FILES, StandIn
from envhost_configdebug.formats.nginx.syntax.lexer import quote
from envhost_configdebug.formats.nginx.syntax.table import BUILT_IN
from envhost_configdebug.formats.nginx.syntax.tree import Config, parse
from envhost_configdebug.formats.nginx.validation.references import References
from envhost_configdebug.formats.nginx.validation.validate import from_loaded_modules
from envhost_configdebug.formats.nginx.validation.variables import NEWER_VARIABLES

_DECLARATIONS = {
    "variable": "map $uri {variable} {{}}",
    "log_format": "log_format {name} -;",
    "limit_req": "limit_req_zone $uri {zone} rate=1r/s;",
    "limit_conn": "limit_conn_zone $uri {zone};",
}
_CACHE_DECLARATION = "{kind}_path declared{index} {keys_zone};"
_SERVER = "server { listen unix:snippet.sock;"
_INCLUSIONS = {
    "server": f"{_SERVER} include site.conf; }}",
    "location": f"{_SERVER} location / {{ include site.conf; }} }}",
}


def judge(text: str, nginx: str, enclosing_block: str, elsewhere: Declarations) -> ToolVerdict:
    if "\0" in text:
        return ToolVerdict(False, "the file holds a NUL character, and was not given to nginx")
    try:
        config = parse(text, enclosing_block)
    except ParseError:
        config = parse("\n", enclosing_block)
        is_site = not re.search(r"^\s*(http|events)\b", text, re.MULTILINE)
    else:
        is_site = config.is_site
    config.elsewhere = elsewhere
    left_out, place = _module_spans(config), config.root.inside
    stand_in = StandIn(text, left_out, _declared_elsewhere(config), is_snippet=place in _INCLUSIONS)
    files = {**FILES, "nginx.conf": stand_in.text}
    if is_site:
        inclusion = _INCLUSIONS.get(place, "include site.conf;")
        main = f"events {{}} http {{{stand_in.http_opening} {inclusion}{stand_in.http_ending} }}"
        files |= {"nginx.conf": main, "site.conf": stand_in.text}
    command = [nginx, "-t", "-q", "-p", "./", "-c", "nginx.conf", "-e", "stderr"]
    done = run_tool(command if stand_in.has_pid and not is_site else [*command, "-g", "pid nginx.pid;"], files)
    if not done.returncode:
        return ToolVerdict(True, f"{len(left_out)} directives of other modules were not tested" if left_out else "")
    error = re.search(r"\[emerg\] (?:\d+#\d+: )?(.*)", done.stderr)
    if not error:
        if "test failed" in done.stderr:
            return ToolVerdict(False, done.stderr.strip())
        raise GradingFailed(f"nginx gave no verdict: {done.stderr[-300:]}")
    names = {address: host for host, address in stand_in.hosts.items()}
    message = re.sub(r"127\.7\d\.\d+\.\d{3}", lambda found: names.get(found[0], found[0]), error[1])
    return ToolVerdict(False, message.replace(" in ./", " in "))


def _module_spans(config: Config) -> list[tuple[int, int]]:
    """Returns the spans of the directives that need a module or a newer nginx, or [] if the file has a syntax error."""
    spans: list[tuple[int, int]] = []
    loaded = from_loaded_modules(config)
    for each in [] if config.syntax_findings else config.directives:
        known = each.spec and each.spec.module != BUILT_IN and each.head.value == each.name
        newer_socket = each.name == "listen" and "quic" in each.values
        if (known or newer_socket or each in loaded) and (not spans or each.head.start >= spans[-1][1]):
            spans.append((each.head.start, each.end))
    return spans


def _declared_elsewhere(config: Config) -> str:
    """Returns declarations for the names that may come from other files, because nginx does not see those files."""
    references = References(config)
    wanted = [use for use in references.unknown() if references.is_open and not references.meant_by(use)]
    wanted += [use for use in references.uses if use.key in NEWER_VARIABLES or references.is_given(use)]
    wanted += [
        each for each in references.declarations if each.directive.spec and each.directive.spec.module != BUILT_IN
    ]
    lines = []
    for index, (kind, name) in enumerate(dict.fromkeys((each.kind, each.key) for each in wanted)):
        if kind not in ("upstream", "location") and re.fullmatch(r"[\w.-]+", name):
            words = {
                "name": name,
                "variable": f"${name}",
                "zone": f"zone={name}:1m",
                "keys_zone": f"keys_zone={name}:1m",
            }
            quoted = {key: quote(word) for key, word in words.items()}
            lines.append(_DECLARATIONS.get(kind, _CACHE_DECLARATION).format(kind=kind, index=index, **quoted))
    lacks_certificate = not any(each.name.startswith("ssl_certificate") for each in config.directives)
    is_snippet = config.root.inside in _INCLUSIONS
    if lacks_certificate and (is_snippet or any(each.includes_unknown for each in config.directives)):
        lines.append("ssl_certificate $ssl_server_name; ssl_certificate_key $ssl_server_name;")
    return "".join(f" {line}" for line in lines)
