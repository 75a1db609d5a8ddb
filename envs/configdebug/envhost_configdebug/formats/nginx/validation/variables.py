"""nginx's own HTTP variables, and which arguments declare or use a variable."""

import functools
import re
from collections.abc import Iterator

from envhost_configdebug.formats.nginx.syntax.lexer import Word
from envhost_configdebug.formats.nginx.syntax.patterns import named_captures
from envhost_configdebug.formats.nginx.syntax.spelling import DeletionIndex
from envhost_configdebug.formats.nginx.syntax.tree import Directive
from envhost_configdebug.formats.nginx.validation.locations import condition_of

_READ_ONLY = """
    binary_remote_addr body_bytes_sent bytes_sent connection connection_requests connection_time connections_active
    connections_reading connections_waiting connections_writing content_length content_type date_gmt date_local
    document_root document_uri fastcgi_path_info fastcgi_script_name gzip_ratio host hostname http2 https is_args
    limit_conn_status limit_req_status msec nginx_version pid pipe proxy_add_x_forwarded_for proxy_protocol_addr
    proxy_protocol_port proxy_protocol_server_addr proxy_protocol_server_port query_string realip_remote_addr
    realip_remote_port realpath_root remote_addr remote_port remote_user request request_body request_body_file
    request_completion request_filename request_id request_length request_method request_time request_uri scheme
    server_addr server_name server_port server_protocol slice_range status tcpinfo_rcv_space tcpinfo_rtt tcpinfo_rttvar
    tcpinfo_snd_cwnd time_iso8601 time_local uid_got uid_set upstream_addr upstream_bytes_received upstream_bytes_sent
    upstream_cache_status upstream_connect_time upstream_header_time upstream_response_length upstream_response_time
    upstream_status uri secure_link secure_link_expires
"""
_WRITABLE = """
    ancient_browser args invalid_referer limit_rate modern_browser msie proxy_host proxy_port
    ssl_alpn_protocol ssl_cipher ssl_ciphers ssl_client_cert ssl_client_escaped_cert
    ssl_client_fingerprint ssl_client_i_dn ssl_client_i_dn_legacy ssl_client_raw_cert ssl_client_s_dn
    ssl_client_s_dn_legacy ssl_client_serial ssl_client_v_end ssl_client_v_remain ssl_client_v_start ssl_client_verify
    ssl_curve ssl_curves ssl_early_data ssl_protocol ssl_server_name ssl_session_id ssl_session_reused uid_reset
"""
READ_ONLY = frozenset(_READ_ONLY.split())
BUILT_IN_VARIABLES = (*_READ_ONLY.split(), *_WRITABLE.split())
NEWER_VARIABLES = ("http3", "is_request_port", "request_port", "ssl_client_sigalg", "ssl_sigalg")
FAMILIES = (
    "arg_",
    "cookie_",
    "http_",
    "sent_http_",
    "sent_trailer_",
    "upstream_cookie_",
    "upstream_http_",
    "upstream_trailer_",
)
VARIABLE = re.compile(r"\$(?:\{(\w*)\}|([1-9])|(\w*))", re.ASCII)

_DECLARED_AT = {"set": 0, "auth_request_set": 0, "map": 1, "split_clients": 1, "geo": -1}
_DECLARED_AT |= dict.fromkeys(("js_set", "js_var", "perl_set", "set_by_lua", "set_by_lua_block", "set_by_lua_file"), 0)
_GATEWAYS = ("proxy", "fastcgi", "uwsgi", "scgi")
_EVERY, _FIRST, _SECOND = slice(None), slice(1), slice(1, 2)
_USED_AT = {
    **dict.fromkeys(("access_log", "alias", "auth_basic", "error_page", "expires", "index", "limit_rate"), _EVERY),
    **dict.fromkeys(("log_format", "return", "root", "ssl_certificate", "ssl_certificate_key", "sub_filter"), _EVERY),
    **dict.fromkeys(("try_files", "grpc_pass", "proxy_ssl_name", "proxy_set_body", "auth_basic_user_file"), _EVERY),
    **dict.fromkeys(("hash", "limit_conn_zone", "limit_req_zone", "map", "split_clients"), _FIRST),
    **dict.fromkeys(("add_header", "add_trailer", "auth_request_set", "proxy_redirect", "rewrite", "set"), _SECOND),
    **dict.fromkeys(("proxy_set_header", "grpc_set_header", "fastcgi_param", "uwsgi_param", "scgi_param"), _SECOND),
    **{f"{each}_{what}": _EVERY for each in _GATEWAYS for what in ("pass", "cache_key", "cache_bypass", "no_cache")},
}


@functools.cache
def built_in_typo_index() -> DeletionIndex:
    return DeletionIndex(BUILT_IN_VARIABLES)


def declaring_word(directive: Directive) -> Word | None:
    """Returns the argument that names a new variable."""
    index = _DECLARED_AT.get(directive.name)
    if index is None or not directive.spec or not directive.spec.takes(len(directive.args)):
        return None
    return directive.args[index]


def captured(directive: Directive) -> Iterator[str]:
    """Yields the variables that the directive's regular expressions name."""
    if directive.is_entry or directive.name in ("location", "server_name", "rewrite", "if", "proxy_redirect"):
        for word in (directive.head, *directive.args):
            yield from named_captures(word.value)


def using_words(directive: Directive) -> list[Word]:
    """Returns the arguments in which `$name` is read as a variable."""
    if directive.context == "map":
        return directive.args
    if not directive.spec:
        return []
    if directive.name == "if":
        words = condition_of(directive) or []
        return words[:1] if len(words) == 3 and "~" in words[1].value else words
    where = _USED_AT.get(directive.name)
    return directive.args[where] if where else []
