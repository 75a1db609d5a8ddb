"""Real Redis servers on loopback: one alone, or three as a Cluster."""

import subprocess

import redis

from envhost_cli.local.redis_server import find_redis
from harness.service import eventually, free_port

SLOTS = [(0, 5460), (5461, 10922), (10923, 16383)]


class Node:
    def __init__(self, folder, clustered=False):
        self.port, self.bus_port = free_port(), free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._folder = folder
        self._settings = {"port": self.port, "bind": "127.0.0.1", "appendonly": "yes", "appendfsync": "always"}
        if clustered:
            self._settings |= {"cluster-enabled": "yes", "cluster-port": self.bus_port}
            self._settings |= {"cluster-require-full-coverage": "no"}
        self._client = redis.Redis.from_url(self.url, decode_responses=True, protocol=2)
        self._client.response_callbacks.clear()
        self._process = None
        folder.mkdir()

    def ask(self, *command):
        return self._client.execute_command(*command)

    def start(self):
        flags = [str(word) for name, value in self._settings.items() for word in (f"--{name}", value)]
        self._process = subprocess.Popen([find_redis(print), *flags], cwd=self._folder, stdout=subprocess.DEVNULL)
        eventually(self._answers, what="a running Redis")

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _answers(self):
        try:
            return self.ask("PING")
        except redis.ConnectionError:
            return False


class Servers:
    """`url` is for ENVHOST_JOURNAL_URL."""

    def __init__(self, folder, clustered):
        self.nodes = [Node(folder / f"node-{number}", clustered) for number in range(3 if clustered else 1)]
        self.url = self.nodes[0].url.replace("redis", "redis+cluster") if clustered else self.nodes[0].url
        self._clustered = clustered

    def __enter__(self):
        for node in self.nodes:
            node.start()
        if self._clustered:
            for node, slots in zip(self.nodes, SLOTS, strict=True):
                node.ask("CLUSTER", "ADDSLOTSRANGE", *slots)
                for other in self.nodes:
                    node.ask("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
            self.wait_until_whole()
        return self

    def __exit__(self, *error):
        for node in self.nodes:
            node.kill()

    def wait_until_whole(self):
        def is_whole(node):
            return {"cluster_state:ok", "cluster_slots_ok:16384"} <= set(node.ask("CLUSTER", "INFO").split())

        eventually(lambda: all(map(is_whole, self.nodes)), what="a whole Cluster")

    def node_of(self, key):
        slot = self.nodes[0].ask("CLUSTER", "KEYSLOT", key)
        [port] = [owner[1] for first, last, owner, *_ in self.nodes[0].ask("CLUSTER", "SLOTS") if first <= slot <= last]
        return next(node for node in self.nodes if node.port == port)

    def move_slot_of(self, key):
        """Hand a key's slot to another node, a few keys at a time, as `redis-cli --cluster reshard` does."""
        slot, source = self.nodes[0].ask("CLUSTER", "KEYSLOT", key), self.node_of(key)
        target = next(node for node in self.nodes if node is not source)
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.ask("CLUSTER", "MYID"))
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id := target.ask("CLUSTER", "MYID"))
        while keys := source.ask("CLUSTER", "GETKEYSINSLOT", slot, 2):
            source.ask("MIGRATE", "127.0.0.1", target.port, "", 0, 60_000, "KEYS", *keys)
        for node in (target, *self.nodes):
            node.ask("CLUSTER", "SETSLOT", slot, "NODE", target_id)
