"""A program that runs etcd and kube-apiserver on loopback, and serves dry runs over its standard streams.

It may run in a network namespace that its parent cannot connect to. It is started by path and uses only the standard
library. It reads one JSON request per line and writes one JSON reply per line. It stops both servers when its input
closes.
"""

import ctypes
import fcntl
import http.client
import json
import secrets
import signal
import socket
import ssl
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

START_DEADLINE_S = 150
# These plugins look for other objects in the cluster, which a dry run never stores.
PLUGINS_THAT_NEED_A_CLUSTER = "NamespaceLifecycle,ServiceAccount,Priority,RuntimeClass"
_PLAIN_SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec: {type: NodePort, ports: [{port: 80}]}\n"
_SET_INTERFACE_FLAGS, _INTERFACE_UP, _SET_PARENT_DEATH_SIGNAL = 0x8914, 0x1, 1


class Api:
    """A client of the server that this program started."""

    def __init__(self, port: int, token: str) -> None:
        self.port, self.token = port, token
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.resources: dict[str, dict[str, Any]] = {}

    def call(self, method: str, path: str, body: str | None = None) -> tuple[int, str]:
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.context, timeout=60)
        try:
            headers = {"Authorization": f"Bearer {self.token}"} | ({"Content-Type": "application/yaml"} if body else {})
            connection.request(method, path, body and body.encode(errors="replace"), headers)
            response = connection.getresponse()
            if response.status in (429, 503, 504):  # The server is busy. A 500 may be caused by the file.
                raise ConnectionError(f"kube-apiserver answered {response.status}")
            return response.status, response.read().decode(errors="replace")
        finally:
            connection.close()

    def is_ready(self) -> bool:
        """Also waits until a Service is accepted, because the address and port allocators start up later."""
        try:
            self.context.load_verify_locations("apiserver.crt")  # The server writes this file at startup.
            return (
                self.call("GET", "/readyz")[0] == 200
                and not self.dry_run("v1", "Service", "a", _PLAIN_SERVICE)["error"]
            )
        except (OSError, http.client.HTTPException):
            return False

    def dry_run(self, api_version: str, kind: str, namespace: str, text: str) -> dict[str, Any]:
        root = f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"
        if root not in self.resources:
            status, body = self.call("GET", root) if api_version.count("/") < 2 else (404, "")
            listed = json.loads(body).get("resources", []) if status == 200 else []
            self.resources[root] = {each["kind"]: each for each in listed if "/" not in each["name"]}
        resource = self.resources[root].get(kind)
        if resource is None:
            return {"served": False, "error": f'no matches for kind "{kind}" in version "{api_version}"'}
        scope = f"/namespaces/{quote(namespace, safe='')}" if resource["namespaced"] else ""
        status, body = self.call("POST", f"{root}{scope}/{resource['name']}?dryRun=All&fieldValidation=Strict", text)
        if status in (200, 201, 202, 409):  # 409: valid, and named like an object that every cluster has
            return {"served": True, "error": None}
        return {"served": True, "error": json.loads(body).get("message", body) if body.startswith("{") else body}


def _bring_loopback_up() -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _INTERFACE_UP))


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _start(stack: ExitStack, command: list[str]) -> subprocess.Popen[bytes]:
    log = stack.enter_context(Path("servers.log").open("ab"))  # noqa: SIM115
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={}, preexec_fn=_die_with_parent
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def _start_servers(stack: ExitStack, apiserver: str, etcd: str) -> Api:
    client_port, peer_port, api_port = _free_ports(3)
    client, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    api = Api(api_port, secrets.token_hex(16))
    Path("tokens.csv").write_text(f"{api.token},envhost,envhost,system:masters\n")
    etcd_flags = {
        "data-dir": "etcd",
        "listen-client-urls": client,
        "advertise-client-urls": client,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
    }
    apiserver_flags = {
        "etcd-servers": client,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": api_port,
        "endpoint-reconciler-type": "none",
        "cert-dir": ".",
        "token-auth-file": "tokens.csv",
        "anonymous-auth": "false",
        # The server writes this key, for its own certificate, before it reads the one for service accounts.
        "service-account-key-file": "apiserver.key",
        "service-account-signing-key-file": "apiserver.key",
        "service-account-issuer": "envhost",
        "service-cluster-ip-range": "10.96.0.0/12",
        "allow-privileged": "true",
        "disable-admission-plugins": PLUGINS_THAT_NEED_A_CLUSTER,
        "enable-priority-and-fairness": "false",
        "watch-cache": "false",
    }
    servers = [
        _start(stack, [program, *(f"--{name}={value}" for name, value in flags.items())])
        for program, flags in ((etcd, etcd_flags), (apiserver, apiserver_flags))
    ]
    deadline = time.monotonic() + START_DEADLINE_S
    while not api.is_ready():
        if time.monotonic() > deadline or any(server.poll() is not None for server in servers):
            sys.exit("kube-apiserver did not start: " + Path("servers.log").read_text(errors="replace")[-600:])
        time.sleep(0.2)
    return api


def main(apiserver: str, etcd: str, network: str) -> None:
    if network == "own":
        _bring_loopback_up()
    with ExitStack() as stack:
        api = _start_servers(stack, apiserver, etcd)
        print("ready", flush=True)
        for line in sys.stdin:
            request = json.loads(line)
            reply = api.call("GET", request["path"])[1] if "path" in request else api.dry_run(**request)
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
