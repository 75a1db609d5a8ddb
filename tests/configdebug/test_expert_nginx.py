"""What is particular to nginx files at the `expert` level."""

import random
import re

import pytest

from envhost_configdebug.files.reading import MeteredReader, read
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.formats import expert_format
from envhost_configdebug.formats.nginx.expert import needs
from tests.configdebug.checked_formats import error_of, with_fault
from tests.support.configdebug import grade

FILE = r"""events {}
http {
    log_format short '$status';
    access_log /var/log/nginx/shop.log short;
    add_header X-Frame-Options DENY;
    proxy_set_header Host $host;
    limit_req_zone $binary_remote_addr zone=slow:1m rate=5r/m;
    limit_req_zone $binary_remote_addr zone=fast:1m rate=9r/s;
    limit_conn_zone $binary_remote_addr zone=open:1m;
    map $http_upgrade $link { default upgrade; }
    upstream orders {
        least_conn;
        server 10.1.0.2:8100;
        server 10.1.0.3:8100 backup;
    }
    upstream search { server 10.2.0.2:8200; }
    server {
        listen 443 ssl;
        server_name old.example;
        ssl_certificate /etc/ssl/old/chain.pem;
        ssl_certificate_key /etc/ssl/old/key.pem;
        return 301 https://shop.example$request_uri;
    }
    server {
        listen 443 ssl default_server;
        server_name shop.example;
        ssl_certificate /etc/ssl/shop/chain.pem;
        ssl_certificate_key /etc/ssl/shop/key.pem;
        root /srv/shop;
        location /api/ {
            allow 10.9.0.0/24;
            deny all;
            limit_req zone=slow;
            proxy_pass http://orders;
            proxy_read_timeout 90s;
            proxy_set_header Connection $link;
            proxy_set_header Host $host;
        }
        location ~* \.(css|png)$ { expires 1h; }
        location ^~ /media/ {
            alias /srv/uploads/;
            add_header Vary Origin;
            add_header X-Frame-Options DENY;
        }
    }
}
"""
SHOP = "https://shop.example"
FORMAT = expert_format("nginx").with_requirements(
    {
        f"{needs.SERVICE} {SHOP}/api/": "orders",
        f"{needs.PATH} {SHOP}/api/7": "/api/7",
        f"{needs.WAIT} {SHOP}/api/": "1 min 30 s",
        f"{needs.RATE} {SHOP}/api/": "5 a minute",
        f"{needs.NETWORK} {SHOP}/api/": "10.9.0.0/24",
        f"{needs.FILE} {SHOP}/media/a.png": "/srv/uploads/a.png",
        f"{needs.RESPONSE_HEADER} {SHOP}": "X-Frame-Options",
        f"{needs.REQUEST_HEADER} {SHOP}": "Host",
        f"{needs.CERTIFICATE} {SHOP}": "/etc/ssl/shop/",
        f"{needs.REDIRECT} https://old.example/a": f"{SHOP}/a",
        f"{needs.PORT} orders": "8100",
        f"{needs.BALANCE} orders": needs.LEAST_BUSY,
        f"{needs.DEFAULT} 443": "shop.example",
    }
)


def values(reading):
    return {path: fact.value for path, fact in reading.facts.items()}


def changed(old, new, text=FILE):
    assert old in text
    return text.replace(old, new)


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("zone=slow;", "zone=open;", 'zone "open" is already declared for a different use in nginx.conf:33'),
        ("$http_upgrade $link", "$link $http_upgrade", 'nginx: [emerg] unknown "link" variable'),
        ("443 ssl;", "443 ssl default_server;", "a duplicate default server for 0.0.0.0:443 in nginx.conf:25"),
        ("least_conn", "ip_hash", 'balancing method does not support parameter "backup" in nginx.conf:14'),
        ("http://orders", "http://search", "the service that got the request does not understand it"),
        ("http://orders", "http://orders/", 'no route for "/7"'),
        ("0.3:8100", "0.3:8200", 'Connection refused) while connecting to upstream, upstream: "10.1.0.3:8200"'),
        ("alias", "root", 'open() "/srv/uploads/media/a.png" failed'),
        ("^~ ", "", 'open() "/srv/shop/media/a.png" failed'),
        ("90s", "90ms", "upstream timed out"),
        ("90s", "90m", "a stalled request is not cut off in time"),
        ("zone=slow;", "zone=fast;", "turned away at another rate"),
        ("allow 10.9.0.0/24;\n            deny all;", "deny all; allow 10.9.0.0/24;", "by rule, client: 10.9.0.17"),
        ("deny all;", "allow all; deny all;", f"203.0.113.50 was let in to {SHOP}/api/"),
        ("Origin;\n            add_header X-Frame-Options DENY;", "Origin;", f"on the responses of {SHOP}/media/"),
        ("$link;\n            proxy_set_header Host $host;", "$link;", f"behind {SHOP}/api/ gives 400"),
        ("ssl/shop/", "ssl/old/", "no alternative certificate subject name matches target host name 'shop.example'"),
        ("301 https://shop.example", "301 https://$host", "Maximum (50) redirects followed"),
    ],
)
def test_a_fault_shows_its_symptom_and_is_mended_from_the_file_and_the_requirements(right, wrong, error):
    broken = changed(right, wrong)
    assert error in error_of(FORMAT, broken)
    repaired = repair_steps(MeteredReader(FORMAT), read(FORMAT, broken), {})[-1]
    assert repaired.findings == []
    assert values(repaired) == values(read(FORMAT, FILE))


def test_each_fault_hides_those_that_nginx_would_come_to_later():
    text = changed("90s", "90ms")
    assert "timed out" in error_of(FORMAT, text)
    text = changed("$http_upgrade $link", "$link $http_upgrade", text)
    assert error_of(FORMAT, text) == 'nginx: [emerg] unknown "link" variable'
    text = changed("zone=slow;", "zone=open;", changed("{ expires 1h; }", "{ expires 1h; limit_req zone=open; }", text))
    assert re.fullmatch(r".* for a different use in nginx\.conf:33", error_of(FORMAT, text))


@pytest.mark.parametrize(
    ("kind", "original", "other", "expected"),
    [
        ("proxy-slash", "http://orders", "http://orders/api/", 0.99),
        ("proxy-slash", "http://orders", "http://orders$request_uri", 0.99),
        ("proxy-slash", "http://orders", "http://orders/api", 0.01),
        ("wrong-unit", "90s", "1m30s", 0.99),
        ("wrong-unit", "90s", "90", 0.99),
        ("wrong-unit", "90s", "60s", 0.01),
        ("redirect-loop", "301 https:", "301 $scheme:", 0.99),
        ("hash-with-backup", "least_conn;", "", 0.01),
        ("format-after-use", r"(    access_log .*\n)(.*\n)", r"\2\1", 0.99),
        ("lost-response-header", r"(.*Vary.*\n)(.*\n)", r"\2\1", 0.99),
        ("second-default-server", r"(?s)443 ssl;(.*) default_server", r"443 ssl default_server;\1", 0.01),
    ],
)
def test_other_repairs_are_paid_if_they_are_right(kind, original, other, expected):
    repaired = re.sub(original, other, FILE)
    assert repaired != FILE
    assert grade(with_fault(FORMAT, FILE, kind), repaired) == expected


def test_odd_attempts_raise_nothing_and_get_no_suggestion():
    messages = []
    for seed in range(16):
        rng = random.Random(seed)
        file = FORMAT.generate_for(rng, ("train", "test")[seed % 2])
        format, words = FORMAT.with_requirements(file.requirements), re.split(r"([^\s;{}]+)", file.text)
        for _ in range(25):
            words[rng.randrange(1, len(words), 2)] = rng.choice(["", "", '""', rng.choice(words[1::2])])
        attempt = read(format, "".join(words))
        messages += map(format.report, attempt.findings)
        for finding in attempt.findings[:3]:
            list(format.repairs(attempt.text, attempt.tree, finding, {}))
    assert len(messages) > 100
    assert [each for each in messages if re.search('did you mean|it must be (?!"on")', each)] == []
