"""What is particular to Kubernetes manifests at the `expert` level."""

import re

import pytest

from envhost_configdebug.files.reading import MeteredReader, read
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.formats import expert_format
from envhost_configdebug.formats.kubernetes.expert import needs
from tests.configdebug.checked_formats import (
    error_of,
    messages_after_odd_attempts,
    mistakes_unlike_their_kind,
    paid,
    with_fault,
)

FILE = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  replicas: 5
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: api
        image: shop/api
        args: [--config=/etc/api/api.toml]
        ports: [{name: http, containerPort: 8100}]
        env:
        - name: LIMIT
          valueFrom:
            configMapKeyRef: {name: api-config, key: limit}
        volumeMounts: [{name: settings, mountPath: /etc/api}]
        resources: {requests: {cpu: 250m}, limits: {cpu: 1}}
      volumes: [{name: settings, configMap: {name: api-config}}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: api-config, namespace: shop}, data: {limit: '50', api.toml: a = 1}}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {selector: {app: api}, ports: [{name: http, port: 80, targetPort: http}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: api, namespace: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: api}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: api, namespace: shop}
spec:
  podSelector: {matchLabels: {app: api}}
  ingress:
  - ports: [{port: 8100}]
    from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: jobs}}
      podSelector: {matchLabels: {app: report}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: jobs}
spec:
  schedule: 5 0 * * 2
  jobTemplate:
    spec:
      template:
        metadata: {labels: {app: report}}
        spec:
          restartPolicy: Never
          containers:
          - name: report
            image: shop/report
            env:
            - name: API_URL
              value: http://api.shop:80
"""
FORMAT = expert_format("kubernetes").with_requirements(
    {
        needs.CPU.format("api"): "0.25",
        needs.DRAINED.format("api"): "1",
        needs.ONLY_CALLER.format("api"): "report",
        needs.RUNS.format("report"): "each Tuesday at 00:05 UTC",
    }
)
INVALID = 'The Deployment "api" is invalid: spec.template.'


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("targetPort: http", "targetPort: 80", "GET api:80: connection refused"),
        ("api.shop:80", "api.shop:8100", "[pod/report] dial tcp api:8100: i/o timeout"),
        ("api.shop:80", "api:80", "[pod/report] dial tcp: lookup api: no such host"),
        ("{port: 8100}", "{port: 80}", "every request to api times out"),
        ("      podSelector", "    - podSelector", "network audit: a test pod with no labels could connect to api"),
        ("maxUnavailable", "minAvailable", "kubectl drain: evicted 4 of the pods of api at once"),
        ("5 0 * * 2", "5 0 2 * *", "CronJob report did not run when it was due"),
        ("Path: /etc/api", "Path: /etc/api/api.toml", "[pod/api] CrashLoopBackOff: cannot open /etc/api/api.toml"),
        (
            "    matchLabels: {app: api}",
            "    matchLabels: {app: report}",
            INVALID + 'metadata.labels: Invalid value: {"app":"api"}: `selector` does not match template `labels`',
        ),
        (
            "250m",
            "250",
            INVALID + 'spec.containers[0].resources.requests: Invalid value: "250": '
            "must be less than or equal to cpu limit of 1",
        ),
    ],
)
def test_a_fault_shows_its_symptom_and_is_mended_from_the_file_and_the_requirements(right, wrong, error):
    broken = FILE.replace(right, wrong)
    assert error_of(FORMAT, broken) == error
    repaired = repair_steps(MeteredReader(FORMAT), read(FORMAT, broken), {})[-1]
    assert repaired.findings == []
    assert repaired.facts == read(FORMAT, FILE).facts


def test_a_workaround_hides_the_fault_that_it_was_made_for():
    task = with_fault(FORMAT, FILE, "pasted-value-workaround")
    assert "may not be specified when `value` is not empty" in error_of(FORMAT, task.broken.text)
    half = task.broken.text.replace("          value: '500'\n", "")
    assert 'secret "api-config" not found' in error_of(FORMAT, half)
    assert paid(task, half) == 0.01


@pytest.mark.parametrize(
    ("kind", "original", "other", "expected"),
    [
        ("wrong-target-port", "targetPort: http", "targetPort: 8100", 0.99),
        ("service-port-in-policy", "{port: 8100}", "{port: http}", 0.99),
        ("wrong-namespace-in-url", "api.shop:", "api.shop.svc.cluster.local:", 0.99),
        ("budget-inverted", "maxUnavailable: 1", "minAvailable: 4", 0.99),
        ("budget-inverted", "maxUnavailable: 1", "minAvailable: 3", 0.01),
        ("mount-misses-path", "Path: /etc/api", "Path: /etc/api/api.toml, subPath: api.toml", 0.99),
        ("mount-names-source", "name: settings", "name: api-config", 0.99),
        ("schedule-fields-swapped", "5 0 * * 2", "05 00 * * TUE", 0.99),
        ("cpu-without-unit", "250m", "0.25", 0.99),
        ("pod-port-for-service-port", "api.shop:80", "api.shop", 0.99),
        ("pod-port-for-service-port", "api.shop:80", "api.shop.svc.cluster.local:80", 0.99),
        ("policy-peer-split", "{app: report}}\n---", "{app: api}}\n---", 0.01),
    ],
)
def test_other_repairs_are_paid_if_they_are_right(kind, original, other, expected):
    assert original in FILE
    assert paid(with_fault(FORMAT, FILE, kind), FILE.replace(original, other)) == expected


@pytest.mark.slow
def test_every_mistake_is_found_and_is_silent_exactly_if_its_kind_is():
    assert mistakes_unlike_their_kind("kubernetes", range(4)) == set()


def test_odd_attempts_raise_nothing_and_get_no_suggestion():
    messages = messages_after_odd_attempts("kubernetes", range(10))
    assert len(messages) > 100
    assert [each for each in messages if re.search("this file declares|pods here", each)] == []
