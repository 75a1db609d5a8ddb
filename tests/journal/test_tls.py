import subprocess

import redis

from harness.calls import Native, ok
from harness.service import MOODY, Service, free_port
from tests.archive.playing import archived
from tests.journal.servers import Node


def test_a_redis_with_tls_a_password_and_a_database_number(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*request, "-subj", "/CN=redis", "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    url = f"rediss://ann:secret@127.0.0.1:{port}/2?ssl_ca_certs={certificate}"
    node = Node(tmp_path / "redis")
    node.start()
    try:
        node.ask("CONFIG", "SET", "tls-cert-file", str(certificate), "tls-key-file", str(key))
        node.ask("CONFIG", "SET", "tls-auth-clients", "no", "tls-port", port)
        node.ask("ACL", "SETUSER", "ann", "on", ">secret", "allkeys", "allchannels", "allcommands")
        with Service(tmp_path, [MOODY], redis_url=url) as service, redis.Redis.from_url(url) as client:
            session = Native(service.http, options={"goal": 3})
            ok(session.step({"size": 1 << 20}))
            assert client.client_kill_filter(user="ann", skipme=True)
            assert [each["step"] for each in session.steps({}, {})] == [2, 3]
            archived(service, session.first["episode_id"])
            assert (bool(client.dbsize()), node.ask("DBSIZE")) == (True, 0)
    finally:
        node.kill()
