"""Compose files at the `expert` level."""

import random
from collections.abc import Iterable

from envhost import Split
from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.expert import ExpertSample
from envhost_configdebug.documents.checks import Check, CheckedFormat
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.compose import Compose
from envhost_configdebug.formats.compose.expert import connections, messages, resources, templates
from envhost_configdebug.formats.compose.expert.stack import Stack


class ExpertCompose(CheckedFormat[Node], Compose):
    harms = {
        "dependency-reversed": "",
        "alias-for-service": "",
        "volume-name-for-key": "",
        "profile-on-wrong-service": "",
        "replicas-on-wrong-service": "",
        "host-network-workaround": "",
        "no-shared-network": "One service cannot look up the other's name.",
        "wrong-port-in-url": "The connection is refused.",
        "wrong-account": "The store refuses the login.",
        "wrong-published-port": "The service cannot be reached from the host.",
        "private-port-open": "Other machines can reach the service.",
        "wrong-condition": "A service starts too early, or never.",
        "wrong-health-check-port": "The service stays unhealthy, so those that wait for it never start.",
        "variable-read-on-host": "Compose puts an empty string into the health check.",
        "secret-not-granted": "The secret's file is missing in the container.",
        "wrong-secret-workaround": "The store refuses the password.",
        "mount-misses-path": "Files are missing, or are lost with the container.",
        "read-only-on-wrong-side": "The writer cannot write, and a reader can.",
        "wrong-memory-unit": "The limit is lower or far higher than it must be.",
        "short-grace-period": "The service is killed before it has finished its work.",
    }
    sides = {
        "dependency-reversed": ("depends_on", "the URLs that a service connects to"),
        "wrong-port-in-url": ("a URL", "the port that its service listens on"),
        "wrong-account": ("a URL", "the account that its store sets up"),
        "wrong-published-port": ("a port mapping", "the port that its service listens on"),
        "wrong-health-check-port": ("a health check", "the port that its service listens on"),
        "wrong-secret-workaround": ("a client's password", "the store's password"),
        "mount-misses-path": ("a mount", "the path that the image or the command uses"),
    }
    held_out_pairs = (
        ("no-shared-network", "mount-misses-path"),
        ("wrong-port-in-url", "secret-not-granted"),
        ("host-network-workaround", "wrong-condition"),
    )

    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        return templates.generate(rng, split)

    def checks(self, tree: Node, requirements: Hints) -> Iterable[Check]:
        stack = Stack(tree)
        return (check for rule in (*connections.RULES, *resources.RULES) for check in rule(stack, requirements))

    def report(self, finding: Finding) -> str:
        return messages.report(finding)


FORMAT = ExpertCompose()
