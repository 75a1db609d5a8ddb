"""The manifests in infra/kubernetes, as Kustomize builds them. No test here has a live cluster."""

import os
import re
import subprocess
import uuid

import pytest
import yaml

from envhost_gateway.settings import Settings
from harness.service import eventually
from harness.tools import ROOT, conda_program
from tests.deploy.compose import docker
from tests.support import kube

FOLDER = ROOT / "infra/kubernetes"


def build(folder):
    command = [conda_program("kubectl", "kubernetes-client"), "kustomize", folder]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def text():
    return build(FOLDER)


def named(text, *kinds):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(text) if each["kind"] in kinds}


def pods(text):
    return {name: each["spec"]["template"] for name, each in named(text, "Deployment", "StatefulSet").items()}


def selects(selector, pod):
    labels, expressions = pod["metadata"]["labels"], selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    is_listed = all(labels.get(each["key"]) in each["values"] for each in expressions)
    return is_listed and selector.get("matchLabels", {}).items() <= labels.items()


def allows(policies, direction, pod, peer, port):
    """Whether the policies let `pod` talk with `peer` in that direction, given that all pods are isolated."""
    side = {"ingress": "from", "egress": "to"}[direction]
    return any(
        (side not in rule or any("podSelector" in each and selects(each["podSelector"], peer) for each in rule[side]))
        and ("ports" not in rule or port in [each["port"] for each in rule["ports"]])
        for policy in policies
        if selects(policy["podSelector"], pod)
        for rule in policy.get(direction, [])
    )


@pytest.mark.slow
def test_a_real_api_server_accepts_every_object(text):
    with kube.apiserver() as server:
        assert server.refusals(f"{text}---\n{(FOLDER / 'models/network.yaml').read_text()}") == []
        assert server.refusals(text.replace("minReplicas", "minReplica")) != []


@pytest.mark.slow
def test_the_overlay_in_the_manual_renames_every_image_of_ours(tmp_path):
    [overlay] = re.findall(r"```yaml\n(# my-envhost.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    (tmp_path / "kustomization.yaml").write_text(
        overlay.replace("../infra/kubernetes", os.path.relpath(FOLDER, tmp_path))
    )
    images = {pod["spec"]["containers"][0]["image"] for pod in pods(build(tmp_path)).values()}
    assert {each for each in images if not each.startswith("registry.example.com/")} == {"redis:8", "postgres:17"}


@pytest.mark.slow
def test_services_budgets_and_autoscalers_each_have_their_own_pods(text):
    workloads = pods(text)
    selectors = [(name, {"matchLabels": each["spec"]["selector"]}) for name, each in named(text, "Service").items()]
    selectors += [(name, each["spec"]["selector"]) for name, each in named(text, "PodDisruptionBudget").items()]
    for name, selector in selectors:
        assert [each for each, pod in workloads.items() if selects(selector, pod)] == [name]
    scaled = [each["spec"]["scaleTargetRef"]["name"] for each in named(text, "HorizontalPodAutoscaler").values()]
    assert sorted(scaled) == ["env-aegis", "env-cloudarena", "env-configdebug", "gateway", "worker"]


@pytest.mark.slow
def test_the_settings_ask_for_keys_and_name_the_environments_services(text):
    [data] = [each["data"] for name, each in named(text, "ConfigMap").items() if name.startswith("settings")]
    settings = Settings(**{name[8:].lower(): value for name, value in data.items() if name != "ENVHOST_URL"})
    hosts = [re.split("[=:]", target)[1] for target in settings.replica_targets]
    assert settings.access == "keys"
    assert [named(text, "Service")[host]["spec"]["clusterIP"] for host in hosts] == ["None"] * 3


@pytest.mark.slow
def test_every_pod_is_confined(text):
    for name, pod in pods(text).items():
        spec, [container] = pod["spec"], pod["spec"]["containers"]
        assert spec["securityContext"]["runAsNonRoot"] and not spec["automountServiceAccountToken"]
        assert container["securityContext"]["readOnlyRootFilesystem"] and container["resources"]["limits"]["memory"]
        assert "livenessProbe" in container or name == "cli"
        assert not name.startswith("env-") or not {"env", "envFrom"} & container.keys()


@pytest.mark.slow
def test_the_network_policies_let_the_services_through_and_no_environment(text):
    policies, workloads = [each["spec"] for each in named(text, "NetworkPolicy").values()], pods(text)
    assert {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]} in policies
    ports = {name: each["spec"]["ports"][0]["port"] for name, each in named(text, "Service").items()}
    for name, pod in workloads.items():
        reached = {
            other
            for other, port in ports.items()
            if allows(policies, "egress", pod, workloads[other], port)
            and allows(policies, "ingress", workloads[other], pod, port)
        }
        assert reached == (ports.keys() if name in ("gateway", "worker", "cli") else {name} & {"journal"})
        if name.startswith("env-"):
            assert not [each for each in policies if each.get("egress") and selects(each["podSelector"], pod)]


@pytest.mark.slow
def test_the_manuals_overlay_for_models_reaches_the_gateway_and_no_environment(tmp_path):
    [overlay] = re.findall(r"```yaml\n(components:.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    overlay = f"resources: [../infra/kubernetes]\n{overlay}"
    (tmp_path / "kustomization.yaml").write_text(
        overlay.replace("../infra/kubernetes", os.path.relpath(FOLDER, tmp_path))
    )
    (tmp_path / "envhost.toml").write_text("# mine")
    workloads, maps = pods(text := build(tmp_path)), named(text, "ConfigMap")
    for part in ("gateway", "worker"):
        spec = workloads[part]["spec"]
        [container], [volume] = spec["containers"], (each for each in spec["volumes"] if "configMap" in each)
        [mount] = (each for each in container["volumeMounts"] if each["name"] == volume["name"])
        files = {f"{mount['mountPath']}/{name}": it for name, it in maps[volume["configMap"]["name"]]["data"].items()}
        assert [files[each["value"]] for each in container["env"] if each["name"] == "ENVHOST_CONFIG"] == ["# mine"]
    policy = named(text, "NetworkPolicy")["from-the-gateway-to-models"]
    assert policy["metadata"]["namespace"] == "envhost"
    assert [name for name, pod in workloads.items() if selects(policy["spec"]["podSelector"], pod)] == ["gateway"]
    assert [name for name, pod in workloads.items() if "model-keys" in str(pod)] == ["gateway"]


@pytest.mark.docker
def test_the_journals_nodes_form_a_cluster_and_find_each_other_again_at_new_addresses():
    network = f"envhost-test-{uuid.uuid4().hex[:8]}"
    nodes = [f"{network}-{number}" for number in range(3)]

    def start(*order):
        for number in order:
            names = [f"--name={nodes[number]}", f"--hostname=journal-{number}", f"--net-alias=journal-{number}.journal"]
            options = [f"--net={network}", f"--volume={nodes[number]}:/data", "--env=MAXMEMORY=64mb", "--user=999"]
            script = (FOLDER / "journal-node.sh").read_text()
            docker("run", "--detach", "--read-only", *names, *options, "redis:8", "bash", "-c", script)

    def ask(node, *command):
        return docker("exec", node, "sh", "-c", 'redis-cli -c "$@" || true', "-", *command)

    def is_whole(node):
        known = re.findall(r"([\d.]+):6379@16379,journal-(\d)", ask(node, "cluster", "nodes"))
        actual = docker("inspect", "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", *nodes).split()
        is_current = len(known) == 3 and all(actual[int(number)] == address for address, number in known)
        return is_current and {"cluster_state:ok", "cluster_slots_ok:16384"} <= {*ask(node, "cluster", "info").split()}

    docker("network", "create", "--internal", network)
    try:
        start(0, 1, 2)
        eventually(lambda: all(map(is_whole, nodes)), 120, "a whole Cluster")
        assert [ask(nodes[0], "set", key, key).split()[-1] for key in "abc"] == ["OK"] * 3  # One key on each node.
        docker("rm", "--force", *nodes)
        start(2, 0, 1)
        eventually(lambda: all(map(is_whole, nodes)), 120, "the same Cluster")
        assert [ask(nodes[1], "get", key).split()[-1] for key in "abc"] == list("abc")
    finally:
        docker("rm", "--force", *nodes)
        docker("volume", "rm", "--force", *nodes)
        docker("network", "rm", network)
