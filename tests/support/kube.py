"""A real kube-apiserver with etcd, on loopback in a network namespace of its own, for server-side dry runs.

with kube.apiserver() as server:
    assert server.refusals(manifest_text) == []
"""

from contextlib import contextmanager

from envhost_configdebug.formats.kubernetes import FORMAT
from envhost_configdebug.formats.kubernetes.apiserver import dry_run, tool
from harness.tools import conda_program, missing


def programs():
    return {name: conda_program(name, spec) for name, spec in FORMAT.programs.items()}


class Server:
    def __init__(self, session):
        self.session = session

    def refusals(self, text, custom_kinds=()):
        """What the server says against each object in a YAML file. Kinds named in `custom_kinds` need not be served."""
        found = tool.refusals(self.session, text)
        return [each.reason for each in found if not (each.unserved and each.unserved[1] in custom_kinds)]


@contextmanager
def apiserver():
    """Start the server (a few seconds) and stop it when the block ends. Share one through a fixture."""
    prefix = dry_run.own_network_prefix() or missing("unshare with network namespaces")
    with dry_run.start(*programs().values(), prefix) as session:
        yield Server(session)
