"""nginx's rules, meaning and stand-in. The slow tests put the same cases to the real `nginx -t`."""

import ipaddress
import random
import re

import pytest

from envhost_configdebug.common.base import LimitError, Sample
from envhost_configdebug.formats.nginx import FORMAT
from envhost_configdebug.formats.nginx.stand_in import StandIn
from envhost_configdebug.formats.nginx.syntax.table import BUILT_IN, directives
from envhost_configdebug.formats.nginx.validation.variables import BUILT_IN_VARIABLES, READ_ONLY
from harness.tools import system_program
from tests.support.configdebug import findings, grade, puzzle


def http(body):
    return f"events {{}}\nhttp {{\n{body}\n}}\n"


def server(body, before=""):
    return http(f"{before} server {{ {body} }}")


def location(body, before=""):
    return server(f"location / {{ {body} }}", before)


POOL = "upstream pool { server 10.0.0.1:80; }"
KEYS = "ssl_certificate a.crt; ssl_certificate_key a.key;"

# Each fault is on line 3.
REFUSED = [
    (http("gzip on;;"), 'unexpected ";"'),
    (http("gzip on\n"), 'not terminated by ";"'),
    (http('default_type "text/plain;'), "missing terminating"),
    (http('default_type "a"b;'), 'unexpected "b"'),
    (http("server;"), 'has no opening "{"'),
    (http("gzip on { }"), 'not terminated by ";"'),
    (http("no_such_thing 1;"), 'unknown directive "no_such_thing"'),
    (http("Gzip on;"), 'unknown directive "Gzip"'),
    (http("listen 80;"), "not allowed here"),
    (http("gzip on off;"), "invalid number of arguments"),
    (http("gzip on; gzip off;"), '"gzip" directive is duplicate'),
    (http("gzip_comp_level 10;"), "between 1 and 9"),
    (http("client_body_buffer_size 1g;"), "a size"),
    (http("send_timeout 1s1m;"), "a time"),
    (http("ssl_protocols TLSv1.4;"), "TLSv1.4"),
    (http("ssl_session_cache shared:SSL;"), "invalid session cache"),
    (http("error_log e.log warning;"), "invalid log level"),
    (http("access_log a.log main;"), 'unknown log format "main"'),
    (http("access_log a.log late; log_format late $uri;"), "further down"),
    (http("access_log a.log combined flush=5s;"), "no buffer"),
    (http("log_format combined $uri;"), "duplicate log_format"),
    (http("log_format a escape=xml $uri;"), "escape=xml"),
    (http("upstream pool { least_conn; }"), "no servers"),
    (http(POOL + POOL), "duplicate upstream"),
    (http("upstream pool { server a:1 weight=0; }"), "weight=0"),
    (http("upstream pool { server http://a; }"), "invalid host"),
    (http("upstream pool { ip_hash; server a; server b backup; }"), '"backup"'),
    (http("limit_req_zone $uri zone=a:1m rate=5r/h;"), "invalid rate"),
    (http("limit_req_zone $uri zone=a rate=5r/s;"), "invalid zone size"),
    (http("limit_conn_zone $uri zone=a:1k;"), "too small"),
    (http("limit_conn_zone $uri zone=a:1m; limit_conn_zone $host zone=a:1m;"), "duplicate zone"),
    (http("proxy_cache_path c levels=1:2;"), "keys_zone"),
    (http("proxy_cache_path c levels=1:3 keys_zone=a:1m;"), "levels"),
    (http("proxy_buffers 1 4k; server { }"), "at least 2"),
    (location("proxy_buffer_size 128k;"), "proxy_busy_buffers_size"),
    (http("open_file_cache inactive=1m;"), '"max"'),
    (http("map $uri a { }"), "invalid variable name"),
    (http("map $uri $a { x 1 2; }"), "number of the map parameters"),
    (http("map $uri $a { x 1; x 2; }"), "conflicting parameter"),
    (http("map $uri $a { default 1; default 2; }"), "duplicate default"),
    (http("map $uri $a { ~(x 1; }"), "missing closing parenthesis"),
    (http("geo $a { 10.0.0.0/33 1; }"), "invalid network"),
    (http("split_clients $uri $a { 60% x; 50% y; }"), "greater than 100%"),
    (http("server { listen 80 default_server; } server { listen *:80 default_server; }"), "duplicate default server"),
    (http("server { listen 80 backlog=5; } server { listen 80 backlog=5; }"), "duplicate listen options"),
    (http("server { listen 80; } server { listen 80; server_name a.*.com; }"), "wildcard"),
    (location("proxy_redirect default; proxy_pass http://10.0.0.1;"), "should be placed after"),
    (server("listen 0;"), "invalid port"),
    (server("listen default_server;"), "host not found"),
    (server("listen 80; listen 0.0.0.0:80;"), "duplicate listen"),
    (server("listen 80 443;"), 'invalid parameter "443"'),
    (server("listen 443 ssl;"), 'no "ssl_certificate"'),
    (server("listen 443 ssl; ssl_certificate a.crt;"), 'no "ssl_certificate_key"'),
    (server(f"listen 443 ssl; {KEYS} ssl_certificate b.crt;"), 'for certificate "b.crt"'),
    (server("listen 300.0.0.1:80;"), "host not found"),
    (location("proxy_pass http://a=b;"), "host not found"),
    (http("proxy_cache_path keys_zone=a:1m inactive=1d;"), "keys_zone"),
    (server("server_name *example.com;"), "is invalid"),
    (server("location / { } location ^~ / { }"), "duplicate location"),
    (server("location == / { }"), "invalid location modifier"),
    (server("location ~ *.php { }"), "quantifier"),
    (server("location ~ [z-a] { }"), "range out of order"),
    (server("location ~ [a { }"), "missing terminating ]"),
    (server("location /a { location /b { } }"), "outside location"),
    (server("location = /a { location /a { } }"), "inside the exact location"),
    (server("location @a { alias /a; }"), "named location"),
    (server("location ~ a { proxy_pass http://a/b; }"), "cannot have URI part"),
    (server("if ($uri) { root /a; }"), "not allowed here"),
    (location("location @a { }"), "server level only"),
    (location("if ($uri) { if ($args) { } }"), "not allowed here"),
    (location("if ($uri) { try_files $uri =404; }"), "not allowed here"),
    (location("if ($uri == a) { }"), 'unexpected "=="'),
    (location("if ($uri = a && $args) { }"), "invalid condition"),
    (location("if $uri { }"), "invalid condition"),
    (location("if ($scheme=http) { }"), "unknown"),
    (location("root /a; alias /b;"), "duplicate"),
    (location("root $document_root/a;"), "cannot be used"),
    (location("return ok;"), "invalid return code"),
    (location("return 200 $nothing;"), 'unknown "nothing" variable'),
    (location('return 200 "5$";'), "invalid variable name"),
    (location("rewrite a b forever;"), '"forever"'),
    (location("set $host a;"), 'duplicate "host" variable'),
    (location("try_files $uri =x;"), "invalid code"),
    (location("error_page 200 /a;"), '"200"'),
    (location("expires 1month;"), "1month"),
    (location("allow 10.0.0.256;"), "10.0.0.256"),
    (location("limit_except FETCH { }"), "invalid method"),
    (location("limit_req zone=a;"), 'zone "a" is unknown'),
    (location("proxy_cache a; proxy_pass http://a;"), 'zone "a" is unknown'),
    (location("proxy_pass a:80;"), "invalid URL prefix"),
    (location("proxy_pass http://pool:81;", POOL), "may not have port"),
    (location("fastcgi_pass php;"), "no port"),
    (location("add_header A b c;"), 'invalid parameter "c"'),
    ("\n\nserver { lisen 80; }\n", "unknown directive"),
    ("\n\nserver { return 200 $remote_adr; }\n", "remote_adr"),
    ("events {}\n\nserver { }\n", "not allowed here"),
]
SILENT = [
    (server("server_name a.test\nroot /a;"), "takes the next line"),
    (http("types { text/html html\ntext/css css; }"), "takes the next line"),
    (location("proxy_set_header Host: $host;"), "colon"),
    (location("proxy_pass http://pooll;", POOL), 'upstream "pooll"'),
    (location("try_files $uri @app;"), "named location"),
]
ACCEPTED = [
    "server { listen 80; }\n",
    "upstream a { server b; }\nserver { location / { proxy_pass http://a; } }\n",
    "server { access_log a.log main; limit_req zone=elsewhere; add_header A $from_elsewhere; }\n",
    "load_module modules/a.so;\nevents {}\nhttp { some_module_setting on; }\n",
    "events {}\nstream { upstream a { server b:53; } server { listen 53 udp; proxy_pass a; } }\n",
    http("gzip ON; send_timeout '1m 30s'; client_max_body_size 1G; # é }"),
    http("include conf.d/*.conf; add_header A $declared_there;"),
    http("map $uri $a { hostnames; default 0; *.a.test 1; ~^(?<rest>.+)$ $rest; include more.map; }"),
    http("geo $remote_addr $a { default 0; 10.0.0.0/8 1; ::1 1; }"),
    http("resolver dns.test valid=5s; set_real_ip_from proxy.test; proxy_temp_path /a 1 2;"),
    server(f"listen 443\nssl\nhttp2 reuseport; listen [::]:443 ssl; {KEYS} ssl_dhparam d.pem; ssl_stapling on;"),
    server(f"listen 443 ssl; http2 on; {KEYS} ssl_client_certificate c.crt; ssl_verify_client on;"),
    server("server_name a.test\nindex\nwww.a.test;"),
    server(r'location ~ "^/(?:a|b){2,3}[[:alpha:]\]]+?\.(?i)x$" { } location =/a { } location /a { }'),
    location("rewrite ^/(a)$ /$1x\nbreak; if (!-f $request_filename) { return 404; } if ( $uri ~* 'a$' ) { }"),
    location("set $args a; set $b ${arg_c}d; proxy_pass http://$b:1; error_page 404 = /a; expires -1;"),
    location("content_by_lua_block { local a = { '}' } -- }\n ngx.say(#a) }"),
    location("proxy_pass http://pool2;", POOL.replace("pool", "pool1")),
    location("proxy_pass http://unix:/a.sock:/b/;"),
    location("proxy_pass http://10.0.0.1; proxy_redirect default;"),
    location("proxy_buffer_size 128k;", "proxy_buffers 4 256k;"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED + SILENT)
def test_a_fault_is_found_with_its_line_and_cause(text, cause):
    first = findings("nginx", text)[0]
    assert cause in first.message
    assert (first.line, first.silent) == (3, (text, cause) in SILENT)


@pytest.mark.parametrize("text", ACCEPTED)
def test_an_unusual_file_is_valid_and_takes_faults(text):
    assert not findings("nginx", text)
    tree = FORMAT.parse(text)
    assert [fault for kind in FORMAT.fault_kinds for fault in kind.inject(text, tree, random.Random(0))]
    assert grade(puzzle("nginx", config=text, difficulty="easy"), text) == 0.99


def test_a_main_file_needs_events():
    assert ['"events"' in each.message for each in findings("nginx", "http { }\n")] == [True]


def test_indentation_says_which_brace_is_missing_and_hides_no_other_fault():
    text = "server {\n  location /a {\n    root /a;\n  location /b\n    gzip yes;\n  }\n}\n"
    closed = text.replace("/b\n", "/b {\n")
    assert [each.line for each in findings("nginx", closed)] == [2, 5]
    assert [each.line for each in findings("nginx", text.replace("/a;\n", "/a;\n  }\n"))] == [5, 6]


def test_deep_nesting_is_past_the_limit():
    with pytest.raises(LimitError):
        FORMAT.parse("location / {" * 200 + "\n")


def facts(body):
    return {path: fact.value for path, fact in FORMAT.meaning(FORMAT.parse(server(body))).items()}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("client_max_body_size 1m; send_timeout 60;", "send_timeout 1m; client_max_body_size '1024K';", True),
        ("listen 80 ssl default;", "listen *:80 default_server ssl;", True),
        ("location =/a { } location /b { }", "location /b { } location = /a { }", True),
        ("add_header A ${uri}/; add_header B 1;", 'add_header b 1; add_header A "$uri/";', True),
        ("if ( $uri = a ) { }", "if ($uri = 'a') { }", True),
        ("gzip_types a/b c/d;", "gzip_types c/d a/b;", True),
        ("send_timeout 1m;", "send_timeout 1ms;", False),
        ("allow 10.0.0.1; deny all;", "deny all; allow 10.0.0.1;", False),
        ("location ~ a { } location ~ b { }", "location ~ b { } location ~ a { }", False),
        ("rewrite a b; return 404;", "return 404; rewrite a b;", False),
        ("index a b;", "index b a;", False),
        ("location / { proxy_pass http://a; }", "location / { proxy_pass http://a/; }", False),
    ],
)
def test_meaning(one, other, same):
    assert (facts(one) == facts(other)) == same


def test_a_users_file_is_not_repaired_by_deleting_the_faulty_line():
    text = "server {\n  listen 80;\n  root /a;\n  gzip yes;\n  index a.html;\n}\n"
    task = puzzle("nginx", broken_config=text)
    assert grade(task, text.replace("yes", "on")) == 0.99
    assert grade(task, text.replace("  gzip yes;\n", "")) <= 0.1


OUTSIDE = """
load_module {path}; pid {path}; error_log syslog:server=outside.test; include {path}; "include" {path};
http {{ 'include' {path}; access_log {path}; proxy_cache_path {path} keys_zone=a:9999m; client_body_temp_path {path};
  map $uri $a {{ include {path}; }} types {{ include {path}; }} resolver outside.test; some_module {path};
  upstream a {{ server outside.test; }} set_real_ip_from outside.test; ssl_conf_command Certificate {path};
  server {{ listen outside.test:80; listen 192.0.2.1; listen unix:{path}; ssl_certificate {path}; ssl_dhparam {path};
    location / {{ proxy_pass http://outside.test/; grpc_pass grpc://outside.test:1; fastcgi_pass 192.0.2.1:1; }}
    proxy_ssl_trusted_certificate {path}; ssl_password_file {path}; ssl_stapling_responder http://outside.test; }} }}
"""


def test_the_stand_in_names_nothing_outside_and_keeps_the_lines():
    text = StandIn(OUTSIDE.format(path="/private/file"), [], "").text
    assert not re.search("private|outside|9999", text)
    assert all(ipaddress.ip_address(each).is_loopback for each in re.findall(r"\d+\.\d+\.\d+\.\d+", text))
    assert text.count("\n") == OUTSIDE.count("\n")


@pytest.mark.parametrize("around", [str, http])
def test_a_server_without_listen_gets_the_unix_socket_that_stands_for_port_80(around):
    text = StandIn(around("server { listen 81; } server { location / { } } server { listen 80; }"), [], "").text
    assert re.findall(r"listen ([^\s;]+)", text) == ["unix:0.sock", "unix:1.sock", "unix:1.sock"]


def judged(texts):
    return FORMAT.judge([Sample(text) for text in texts], {"nginx": system_program("nginx")})


@pytest.mark.slow
def test_nginx_agrees_with_every_case():
    expected = {text: False for text, _ in REFUSED} | dict.fromkeys(ACCEPTED + [each for each, _ in SILENT], True)
    verdicts = dict(zip(expected, judged(expected), strict=True))
    assert {text: verdict for text, verdict in verdicts.items() if verdict.accepted != expected[text]} == {}


@pytest.mark.slow
def test_a_file_that_a_submission_names_is_neither_read_nor_written(tmp_path):
    private, absent = tmp_path / "private", tmp_path / "absent"
    private.write_text("sesame;\n")
    reads = [
        f"include {private};",
        f"map $uri $a {{ include {private}; }}",
        f"ssl_dhparam {private}; {KEYS} server {{ }}",
    ]
    writes = [f"access_log {absent}; server {{ listen unix:{absent}; }}", f"proxy_temp_path {absent};"]
    assert judged([*map(http, reads + writes), f"pid {absent}; events {{}}\n"]) == [(True, "")] * 6
    assert not absent.exists()


@pytest.mark.slow
def test_nginx_has_our_variables():
    writable = [name for name in BUILT_IN_VARIABLES if name not in READ_ONLY]
    uses = " ".join(f"add_header A ${name};" for name in BUILT_IN_VARIABLES)
    assert judged([server(uses), server(" ".join(f"set ${name} 1;" for name in writable))]) == [(True, "")] * 2
    verdicts = judged(server(f"set ${name} 1;") for name in sorted(READ_ONLY))
    assert [name for name, each in zip(sorted(READ_ONLY), verdicts, strict=True) if each.accepted] == []


PLACES = {
    "main": "{}\nevents {{}}\n",
    "events": "events {{ {} }}\n",
    "http": "events {{}} http {{ {} }}\n",
    "server": "server {{ {} }}\n",
    "location": "server {{ location / {{ {} }} }}\n",
    "server-if": "server {{ if ($uri) {{ {} }} }}\n",
    "location-if": "server {{ location / {{ if ($uri) {{ {} }} }} }}\n",
    "limit_except": "server {{ location / {{ limit_except GET {{ {} }} }} }}\n",
    "upstream": "upstream a {{ {} }}\n",
}


def table_probes():
    """Every built-in directive, with one of its contexts; the contexts take turns."""
    for turn, (name, places) in enumerate(directives().items()):
        own = {context: spec for context, spec in places.items() if spec.module == BUILT_IN and context in PLACES}
        if own and name != "events":
            context = list(own)[turn % len(own)]
            yield name, context, own[context]


@pytest.mark.slow
def test_nginx_has_our_directives_in_our_contexts_with_our_counts():
    shape_errors = re.compile("unknown directive|not allowed here|number of arguments|no opening|not terminated")
    probes = list(table_probes())
    calls = [name + " 1" * spec.counts[-1] + (" { }" if spec.block else ";") for name, _, spec in probes]
    verdicts = judged(PLACES[context].format(call) for (_, context, _), call in zip(probes, calls, strict=True))
    assert len(probes) > 500
    assert [each.message for each in verdicts if shape_errors.search(each.message)] == []
