"""Leases and forwarding with the journal on a Redis Cluster, and through a restart of it."""

import pytest

from harness.calls import Native, ok
from harness.service import COUNTER, Service
from tests.foreign.puppet import Puppet
from tests.foreign.servers import hosted
from tests.journal.servers import Servers

pytestmark = pytest.mark.slow


def test_a_forwarded_session_keeps_its_socket_while_redis_restarts(tmp_path):
    puppet = Puppet()
    with (
        Servers(tmp_path, clustered=True) as cluster,
        Service(tmp_path, [COUNTER], journal_url=cluster.url, outage_patience_s=60, foreign_lease_s=60) as service,
        hosted(service.http, url=puppet.url) as name,
    ):
        puppet.frames.clear()
        here = Native(service.http, name)
        there = here.through(service.second_gateway()[0])
        counts = [ok(session.step())["observation"]["count"] for session in (there, here)]
        for node in cluster.nodes:
            node.kill()
            node.start()
        counts += [ok(session.step())["observation"]["count"] for session in (there, here)]
    puppet.stop()
    assert (counts, puppet.kinds()) == ([1, 2, 3, 4], ["reset", *["step"] * 4])
