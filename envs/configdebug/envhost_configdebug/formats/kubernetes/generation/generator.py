"""Writes the manifests of an invented application: a workload, and the objects that go with it."""

import base64
import random
from typing import Any

from envhost_configdebug.common.base import Difficulty, Sample
from envhost_configdebug.documents.syntax.writer import Flow, Quoted, Style, dump

Data = dict[str, Any]

_SUBJECTS = """orders billing catalog search ledger invoice tracking media profile report session payout inventory
    routing pricing review ticket metrics export fleet booking weather survey archive coupon license"""
_ROLES = {
    "Deployment": ("api", "web", "gateway", "service", "backend", "portal"),
    "StatefulSet": ("store", "index", "queue", "cache"),
    "DaemonSet": ("agent", "collector", "proxy"),
    "CronJob": ("cleanup", "digest", "backup", "sync"),
    "Job": ("migrate", "import", "reindex"),
}
_TEAMS = ("platform", "commerce", "growth", "data", "payments", "studio", "logistics", "support")
_SCHEDULES = ("{m} {h} * * *", "{m} {h} * * 1-5", "*/{step} * * * *", "{m} */6 * * *", "{m} {h} 1 * *")
_EXTRAS = {"easy": 0, "medium": 1, "hard": 3}
_DETAILS = {"easy": 1, "medium": 1, "hard": 2}


def generate(rng: random.Random, difficulty: Difficulty) -> Sample:
    app = _App(rng)
    serves = app.kind in ("Deployment", "StatefulSet")
    details = [app.add_variables, app.add_resources, app.add_security, app.add_placement, app.add_labels]
    extras = [app.add_config, app.add_secret, app.add_volume, app.add_account, app.add_init_container]
    if app.kind in ("CronJob", "Job"):
        app.add_command()
    else:
        app.add_port()
        details += [app.add_probe]
    if app.kind == "StatefulSet" or (serves and difficulty != "easy"):
        app.add_service()
    if app.kind == "Deployment":
        extras += [app.add_ingress, app.add_autoscaler, app.add_disruption_budget]
    if difficulty != "easy":
        details.remove(app.add_resources)
        app.add_resources()
    for add in rng.sample(details, _DETAILS[difficulty]):
        add()
    for add in rng.sample(extras, _EXTRAS[difficulty]):
        add()
    objects = [*app.before, app.workload, *app.after]
    style = Style(indent_lists=rng.random() < 0.6, quote=rng.choice('"""\''))
    heading = rng.choice(("", "", f"# {app.name}, owned by the {app.team} team\n"))
    kinds = ", ".join(each["kind"] for each in objects)
    return Sample(heading + "---\n".join(dump(each, style) for each in objects), f"It deploys {app.name}: {kinds}.")


class _App:
    """A workload under construction. Each `add_` method adds one feature, with the objects that it needs."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.kind = rng.choices(list(_ROLES), (10, 2, 1, 3, 1))[0]
        self.subject, self.team = rng.choice(_SUBJECTS.split()), rng.choice(_TEAMS)
        self.role = rng.choice(_ROLES[self.kind])
        self.name = f"{self.subject}-{self.role}"
        self.namespace = rng.choice((None, self.team, f"{self.team}-{rng.choice(('prod', 'staging'))}"))
        self.selector = {rng.choice(("app", "app", "app.kubernetes.io/name")): self.name}
        self.port, self.port_name = (
            rng.choice((3000, 5000, 8000, 8080, 8443, 9090)),
            rng.choice(("http", "web", "public")),
        )
        self.service_port = rng.choice((80, 80, self.port))
        self.image = (
            f"registry.example.com/{self.team}/{self.name}:{rng.randint(0, 4)}.{rng.randint(0, 30)}.{rng.randint(0, 9)}"
        )
        self.container: Data = {"name": rng.choice((self.role, self.name)), "image": self.image}
        if rng.random() < 0.4:
            self.container["imagePullPolicy"] = "Always"
        self.pod: Data = {"containers": [self.container]}
        self.before: list[Data] = []
        self.after: list[Data] = []
        self.workload = self._workload()

    def _object(self, version: str, kind: str, suffix: str = "", **rest: Any) -> Data:
        metadata = {"name": self.name + suffix} | ({"namespace": self.namespace} if self.namespace else {})
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}

    def _workload(self) -> Data:
        rng = self.rng
        spec: Data = {}
        if self.kind in ("Job", "CronJob"):
            self.pod["restartPolicy"] = rng.choice(("Never", "OnFailure"))
            spec = {"backoffLimit": rng.randint(0, 5), "template": {"spec": self.pod}}
            if self.kind == "CronJob":
                when = rng.choice(_SCHEDULES).format(
                    m=rng.randrange(60), h=rng.randrange(24), step=rng.choice((10, 15, 30))
                )
                policy = rng.choice(("Forbid", "Replace"))
                spec = {"schedule": Quoted(when), "concurrencyPolicy": policy, "jobTemplate": {"spec": spec}}
            return self._object("batch/v1", self.kind, spec=spec)
        if self.kind == "StatefulSet":
            spec["serviceName"] = self.name
        if self.kind != "DaemonSet":
            spec["replicas"] = rng.randint(2, 6)
        spec["selector"] = {"matchLabels": self.selector}
        spec["template"] = {"metadata": {"labels": dict(self.selector)}, "spec": self.pod}
        return self._object("apps/v1", self.kind, spec=spec)

    def add_command(self) -> None:
        self.container["command"] = Flow([Quoted(f"/app/{self.role}")])
        self.container["args"] = [f"--batch-size={self.rng.randint(1, 20) * 50}"]

    def add_port(self) -> None:
        self.container["ports"] = [{"name": self.port_name, "containerPort": self.port}]

    def add_labels(self) -> None:
        self.workload["metadata"]["labels"] = {"team": self.team, "release": str(self.rng.randint(2, 90))}

    def _settings(self, count: int) -> dict[str, str]:
        rng = self.rng
        known = {
            "LOG_LEVEL": rng.choice(("info", "debug", "warn")),
            "MAX_CONNECTIONS": str(rng.randint(2, 40) * 5),
            "CACHE_ENABLED": rng.choice(("true", "false", "yes")),
            "TIMEOUT_SECONDS": str(rng.randint(1, 12) * 5),
            "SAMPLE_RATE": rng.choice(("0.1", "0.25", "0.5")),
            "DATABASE_HOST": f"{self.subject}-db.{self.team}.svc",
        }
        return dict(rng.sample(list(known.items()), count))

    def _variable(self, name: str, **source: Any) -> None:
        self.container.setdefault("env", []).append({"name": name, **source})

    def add_variables(self) -> None:
        for name, value in self._settings(2).items():
            self._variable(name, value=value)

    def add_resources(self) -> None:
        cpu, memory = self.rng.choice((50, 100, 200, 250, 500)), self.rng.choice((64, 128, 256, 384, 512))
        limits = {"cpu": self.rng.choice((f"{cpu * 2}m", "1")), "memory": self.rng.choice((f"{memory * 2}Mi", "1Gi"))}
        self.container["resources"] = {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}, "limits": limits}

    def add_probe(self) -> None:
        rng = self.rng
        action = {"httpGet": {"path": rng.choice(("/healthz", "/ready", "/status")), "port": self.port_name}}
        timing = {rng.choice(("initialDelaySeconds", "periodSeconds")): rng.choice((3, 5, 15, 20, 30))}
        self.container[rng.choice(("readinessProbe", "livenessProbe"))] = action | timing

    def add_security(self) -> None:
        self.container["securityContext"] = {
            "runAsUser": self.rng.choice((1000, 1001, 10001, 65532)),
            self.rng.choice(("runAsNonRoot", "readOnlyRootFilesystem")): True,
            "capabilities": {"drop": ["ALL"]},
        }

    def add_placement(self) -> None:
        effect = self.rng.choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))
        self.pod["tolerations"] = [{"key": f"dedicated-{self.team}", "operator": "Exists", "effect": effect}]

    def add_config(self) -> None:
        data = {key.lower().replace("_", "-"): value for key, value in self._settings(2).items()}
        self.before.append(self._object("v1", "ConfigMap", "-config", data=data))
        name, key = f"{self.name}-config", next(iter(data))
        if self.rng.random() < 0.4:
            self.container["envFrom"] = [{"configMapRef": {"name": name}}]
        else:
            self._variable(
                f"APP_{key.upper().replace('-', '_')}", valueFrom={"configMapKeyRef": {"name": name, "key": key}}
            )

    def add_secret(self) -> None:
        key = self.rng.choice(("password", "api-token", "signing-key"))
        placeholder = f"change-me-{self.rng.randrange(10**4, 10**5)}"
        self.before.append(
            self._object("v1", "Secret", "-secret", data={key: base64.b64encode(placeholder.encode()).decode()})
        )
        reference = {"name": f"{self.name}-secret", "key": key}
        self._variable(key.upper().replace("-", "_"), valueFrom={"secretKeyRef": reference})

    def add_volume(self) -> None:
        name = self.rng.choice(("storage", "uploads", "scratch", "workspace"))
        self.container["volumeMounts"] = [{"name": name, "mountPath": f"/var/lib/{self.subject}"}]
        size = f"{self.rng.choice((1, 5, 10, 20, 50))}Gi"
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
        if self.kind == "StatefulSet":
            self.workload["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": name}, "spec": claim}]
        elif self.rng.random() < 0.5:
            self.pod["volumes"] = [{"name": name, "emptyDir": {"sizeLimit": size}}]
        else:
            claim["accessModes"] = ["ReadWriteMany"]
            self.before.append(self._object("v1", "PersistentVolumeClaim", "-data", spec=claim))
            self.pod["volumes"] = [{"name": name, "persistentVolumeClaim": {"claimName": f"{self.name}-data"}}]

    def add_account(self) -> None:
        self.before.insert(0, self._object("v1", "ServiceAccount", automountServiceAccountToken=False))
        self.pod["serviceAccountName"] = self.name

    def add_init_container(self) -> None:
        command = Flow(map(Quoted, ("/app/wait-for", f"{self.subject}-db")))
        self.pod["initContainers"] = [{"name": "wait-for-db", "image": self.image, "command": command}]

    def add_service(self) -> None:
        exposure = self.rng.choice(({}, {}, {"type": "LoadBalancer"}, {"type": "NodePort"}))
        port = {"port": self.service_port, "targetPort": self.port_name}
        spec = ({"clusterIP": "None"} if self.kind == "StatefulSet" else exposure) | {"selector": self.selector}
        self.after.append(self._object("v1", "Service", spec={**spec, "ports": [port]}))

    def add_ingress(self) -> None:
        backend = {"service": {"name": self.name, "port": {"number": self.service_port}}}
        path = {"path": self.rng.choice(("/", "/api", f"/{self.subject}")), "pathType": "Prefix", "backend": backend}
        rules = [{"host": f"{self.subject}.example.com", "http": {"paths": [path]}}]
        self.after.append(self._object("networking.k8s.io/v1", "Ingress", spec={"rules": rules}))

    def add_autoscaler(self) -> None:
        target = {"type": "Utilization", "averageUtilization": self.rng.randint(10, 17) * 5}
        spec = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": self.kind, "name": self.name},
            "minReplicas": self.workload["spec"].pop("replicas"),
            "maxReplicas": self.rng.randint(8, 30),
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        }
        self.after.append(self._object("autoscaling/v2", "HorizontalPodAutoscaler", spec=spec))

    def add_disruption_budget(self) -> None:
        spec = {self.rng.choice(("minAvailable", "maxUnavailable")): 1, "selector": {"matchLabels": self.selector}}
        self.after.append(self._object("policy/v1", "PodDisruptionBudget", spec=spec))
