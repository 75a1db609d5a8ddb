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
from tests.manual.blocks import find
from tests.support import kube

FOLDER = ROOT / "infra/kubernetes"


def build(folder):
    command = [conda_program("kubectl", "kubernetes-client"), "kustomize", folder]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def text():
    return build(FOLDER)


def build_with(component, folder):
    """With the manual's overlay for that component."""
    [block] = find("docs/guides/operating/kubernetes.md", "yaml", f"components: [../infra/kubernetes/{component}]")
    overlay = f"resources: [../infra/kubernetes]\n{block.text}"
    (folder / "kustomization.yaml").write_text(overlay.replace("../infra/kubernetes", os.path.relpath(FOLDER, folder)))
    return build(folder)


@pytest.fixture(scope="module")
def with_sandbox(tmp_path_factory):
    return build_with("sandbox", tmp_path_factory.mktemp("overlay"))


def named(text, *kinds):
    return {each["metadata"]["name"]: each for each in yaml.safe_load_all(text) if each["kind"] in kinds}


def pods(text):
    """Each workload's template, with the namespace that its pods get."""
    workloads = named(text, "Deployment", "StatefulSet")
    for each in workloads.values():
        each["spec"]["template"]["metadata"]["namespace"] = each["metadata"]["namespace"]
    return {name: each["spec"]["template"] for name, each in workloads.items()}


def selects(selector, pod):
    labels, expressions = pod["metadata"]["labels"], selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    is_listed = all(labels.get(each["key"]) in each["values"] for each in expressions)
    return is_listed and selector.get("matchLabels", {}).items() <= labels.items()


def matches(entry, namespace, pod):
    """Whether an entry under `from` or `to`, in a policy of that namespace, stands for the pod."""
    own = pod["metadata"]["namespace"]
    if "namespaceSelector" in entry:
        is_there = selects(entry["namespaceSelector"], {"metadata": {"labels": {"kubernetes.io/metadata.name": own}}})
    else:
        is_there = "podSelector" in entry and own == namespace
    return is_there and selects(entry.get("podSelector", {}), pod)


def allows(policies, direction, pod, peer, port):
    """Whether the policies let `pod` talk with `peer` in that direction, given that all pods are isolated."""
    side, namespace = {"ingress": "from", "egress": "to"}[direction], pod["metadata"]["namespace"]
    return any(
        (side not in rule or any(matches(each, namespace, peer) for each in rule[side]))
        and ("ports" not in rule or port in [each["port"] for each in rule["ports"]])
        for policy in policies
        if policy["metadata"]["namespace"] == namespace and selects(policy["spec"]["podSelector"], pod)
        for rule in policy["spec"].get(direction, [])
    )


@pytest.mark.slow
def test_a_real_api_server_accepts_every_object(text, with_sandbox):
    with kube.apiserver() as server:
        assert server.refusals(with_sandbox.replace("hostUsers: false", "hostUsers: true")) != []
        assert server.refusals(f"{with_sandbox}---\n{(FOLDER / 'models/network.yaml').read_text()}") == []
        assert server.refusals(text.replace("minReplicas", "minReplica")) != []


@pytest.mark.slow
def test_the_overlay_in_the_manual_renames_every_image_of_ours(tmp_path):
    [overlay] = re.findall(
        r"```yaml\n(# my-envhost.*?)```", (ROOT / "docs/guides/operating/kubernetes.md").read_text(), re.DOTALL
    )
    (tmp_path / "kustomization.yaml").write_text(
        overlay.replace("../infra/kubernetes", os.path.relpath(FOLDER, tmp_path))
    )
    images = {pod["spec"]["containers"][0]["image"] for pod in pods(build(tmp_path)).values()}
    assert {each for each in images if not each.startswith("registry.example.com/")} == {"redis:8", "postgres:17"}


@pytest.mark.slow
def test_services_budgets_and_autoscalers_each_have_their_own_pods(with_sandbox):
    workloads = pods(text := with_sandbox)
    selectors = [(name, {"matchLabels": each["spec"]["selector"]}) for name, each in named(text, "Service").items()]
    selectors += [(name, each["spec"]["selector"]) for name, each in named(text, "PodDisruptionBudget").items()]
    for name, selector in selectors:
        assert [each for each, pod in workloads.items() if selects(selector, pod)] == [name]
    scaled = [each["spec"]["scaleTargetRef"]["name"] for each in named(text, "HorizontalPodAutoscaler").values()]
    assert sorted(scaled) == ["env-aegis", "env-cloudarena", "env-configdebug", "gateway", "sandbox", "worker"]


@pytest.mark.slow
def test_the_settings_ask_for_keys_and_name_the_environments_services(text):
    [data] = [each["data"] for name, each in named(text, "ConfigMap").items() if name.startswith("settings")]
    settings = Settings(**{name[8:].lower(): value for name, value in data.items() if name != "ENVHOST_URL"})
    hosts = [re.split("[=:]", target)[1] for target in settings.replica_targets]
    assert settings.access == "keys"
    assert [named(text, "Service")[host]["spec"]["clusterIP"] for host in hosts] == ["None"] * 3


@pytest.mark.slow
def test_every_pod_is_confined(with_sandbox):
    for name, pod in pods(with_sandbox).items():
        spec, [container] = pod["spec"], pod["spec"]["containers"]
        assert spec["securityContext"]["runAsNonRoot"] and not spec["automountServiceAccountToken"]
        assert container["securityContext"]["readOnlyRootFilesystem"] and container["resources"]["limits"]["memory"]
        assert "livenessProbe" in container or name == "cli"
        assert not name.startswith("env-") or not {"env", "envFrom"} & container.keys()


@pytest.mark.slow
def test_the_network_policies_let_the_services_through_and_no_environment(text):
    policies, workloads = list(named(text, "NetworkPolicy").values()), pods(text)
    specs = [each["spec"] for each in policies]
    assert {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]} in specs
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
            assert not [each for each in specs if each.get("egress") and selects(each["podSelector"], pod)]


@pytest.mark.slow
def test_the_manuals_overlay_for_models_reaches_the_gateway_and_no_environment(tmp_path):
    (tmp_path / "envhost.toml").write_text("# mine")
    workloads, maps = pods(text := build_with("models", tmp_path)), named(text, "ConfigMap")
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


@pytest.mark.slow
def test_the_sandbox_pods_are_confined_and_alone_in_a_namespace_that_admits_them(with_sandbox):
    spaces = {name: each["metadata"]["labels"] for name, each in named(with_sandbox, "Namespace").items()}
    workloads = named(with_sandbox, "Deployment", "StatefulSet")
    levels = {name: spaces[each["metadata"]["namespace"]] for name, each in workloads.items()}
    assert [name for name, labels in levels.items() if "restricted" not in labels.values()] == ["sandbox"]
    containers = {name: pod["spec"]["containers"][0] for name, pod in pods(with_sandbox).items()}
    sandbox = containers["sandbox"]
    assert sandbox["image"].startswith("registry.example.com/")
    assert sandbox["securityContext"] == containers["gateway"]["securityContext"] | {"procMount": "Unmasked"}
    [blobs] = sandbox["envFrom"]
    assert {name for name, each in containers.items() if blobs in each.get("envFrom", [])} == {
        "sandbox",
        "worker",
        "cli",
    }
    service = named(with_sandbox, "Service")["sandbox"]
    address = f"sandbox.{service['metadata']['namespace']}:{service['spec']['ports'][0]['port']}"
    assert {"name": "ENVHOST_SANDBOXES", "value": address} in containers["gateway"]["env"]


@pytest.mark.slow
def test_only_the_gateway_reaches_the_sandbox_service_which_reaches_no_other_part(with_sandbox):
    workloads, policies = pods(with_sandbox), list(named(with_sandbox, "NetworkPolicy").values())
    ports = {name: each["spec"]["ports"][0]["port"] for name, each in named(with_sandbox, "Service").items()}
    sandbox = workloads["sandbox"]
    callers = [name for name, pod in workloads.items() if allows(policies, "ingress", sandbox, pod, ports["sandbox"])]
    assert callers == ["gateway"]
    assert allows(policies, "egress", workloads["gateway"], sandbox, ports["sandbox"])
    assert [name for name, port in ports.items() if allows(policies, "egress", sandbox, workloads[name], port)] == []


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
