"""One workload of a generated manifest. Each method adds a feature, with its objects and its requirements."""

from envhost_configdebug.formats.kubernetes.expert import needs
from envhost_configdebug.formats.kubernetes.expert.builder import Builder, Data, Inline
from envhost_configdebug.formats.kubernetes.expert.controllers import API_GROUPS, DAYS


class App:
    def __init__(self, file: Builder, kind: str, role: str = "", namespace: str = "") -> None:
        self._file, self._rng, self._kind = file, file.rng, kind
        self.subject, role = file.names.subject(), role or file.names.role()
        self.name, self.namespace = f"{self.subject}-{role}", namespace or file.namespace
        self.labels = Inline({file.label: self.name})
        self.service_port = 0
        self._main = self._container(self.name)
        self._pod: Data = {"containers": [self._main]}
        self._spec: Data = {}
        template = {"metadata": {"labels": self.labels}, "spec": self._pod}
        if kind == "CronJob":
            self._main["args"] = (f"--batch-size={self._rng.randrange(100, 9000, 50)}",)
            self._pod["restartPolicy"] = self._rng.choice(("Never", "OnFailure"))
            self._spec |= self._schedule() | {"jobTemplate": {"spec": {"template": template}}}
        else:
            self._spec |= {"replicas": self._rng.choice((3, 5, 7))} if kind != "DaemonSet" else {}
            self._spec |= {"selector": {"matchLabels": self.labels}, "template": template}
        self._add(kind, spec=self._spec)
        self._add_plain_settings()

    def _container(self, name: str) -> Data:
        tag = ".".join(str(self._rng.randint(1, most)) for most in (9, 30, 9))
        return {"name": name, "image": f"registry.{self._file.names.domain}/{name}:{tag}", "args": ()}

    def _add(self, kind: str, suffix: str = "", **rest: object) -> None:
        self._file.add(kind, self.name + suffix, self.namespace, **rest)

    def _need(self, subject: str, value: object) -> None:
        self._file.need(subject, self.name, value)

    def _schedule(self) -> Data:
        hour, minute, day = self._rng.randint(0, 4), self._rng.randrange(5, 24), self._rng.choice((0, *range(7)))
        self._need(needs.RUNS, f"each {DAYS[day] if day else 'day'} at {hour:02}:{minute:02} UTC")
        return {"schedule": f"{minute} {hour} * * {day or '*'}", "timeZone": "Etc/UTC", "concurrencyPolicy": "Forbid"}

    def _variable(self, name: str, **value: object) -> str:
        name = name.upper().replace("-", "_")
        self._main.setdefault("env", []).append({"name": name, **value})
        return name

    def _add_plain_settings(self) -> None:
        """Adds unrelated variables as distractors."""
        for setting in self._rng.sample(("topic", "bucket", "queue", "index", "table"), 3):
            subject = self._file.names.subject()
            self._variable(f"{subject}-{setting}", value=f"{self._file.names.brand}-{subject}")

    def _mount(self, container: Data, flag: str, name: str, file: str = "") -> None:
        folder = f"{self._rng.choice(('/etc', '/srv') if file else ('/srv', '/var/lib'))}/{name}"
        container["args"] += (f"--{flag}={folder}{file}",)
        container.setdefault("volumeMounts", []).append(Inline(name=name, mountPath=folder))

    def serve(self, *port_names: str) -> None:
        """Listens on each named port, and offers them all through a Service."""
        ports = {name: self._file.ports.pop() for name in port_names}
        self._main["args"] += tuple(f"--{name}-port={number}" for name, number in ports.items())
        self._main["ports"] = [Inline(name=name, containerPort=number) for name, number in ports.items()]
        offered = [
            Inline(name=name, port=self._file.ports.pop(), targetPort=self._rng.choice((name, number)))
            for name, number in ports.items()
        ]
        self.service_port = offered[0]["port"]
        self._add("Service", spec={"selector": self.labels, "ports": offered})

    def probe(self) -> None:
        """Adds readiness and liveness probes, with paths that do not reveal which is which."""
        ready, live = (f"/{self.subject}/{each}" for each in self._rng.sample(("status", "check", "state"), 2))
        for probe, path in (("readinessProbe", ready), ("livenessProbe", live)):
            self._main[probe] = {"httpGet": Inline(path=path, port=self._main["ports"][0]["name"])}
        self._need(needs.READY, ready)

    def reserve(self) -> None:
        cpu, memory = self._rng.randrange(100, 995, 5), self._rng.randrange(256, 8200, 16)
        requests = Inline(cpu=f"{cpu}m", memory=f"{memory // 2}Mi")
        self._main["resources"] = {
            "requests": requests,
            "limits": Inline(cpu=self._rng.randint(1, 4), memory=f"{memory}Mi"),
        }
        self._need(needs.CPU, cpu / 1000)
        self._need(needs.MEMORY, memory)

    def call(self, other: "App", log_in: bool = False) -> None:
        there = f".{other.namespace}{self._rng.choice(('', '.svc', '.svc.cluster.local'))}"
        host, login = other.name + there * (other.namespace != self.namespace), ""
        if log_in:
            source = {"secretKeyRef": Inline(name=f"{other.name}-login", key="password")}
            login = f"{self.subject}:$({self._variable(f'{other.name}-password', valueFrom=source)})@"
        self._variable(f"{other.name}-url", value=f"http://{login}{host}:{other.service_port}")

    def configure(self) -> None:
        rng, name, key = self._rng, f"{self.name}-config", f"{self._file.names.subject()}-limit"
        rules = f"{self._file.names.subject()}_cache_seconds = {rng.randrange(30, 900, 15)}"
        self._add("ConfigMap", "-config", data={key: str(rng.randrange(50, 5000, 50)), f"{self.subject}.toml": rules})
        self._need(needs.SETTINGS, "from the ConfigMap, so that nothing else needs an edit when they change")
        self._variable(key, valueFrom={"configMapKeyRef": Inline(name=name, key=key)})
        self._mount(self._main, "config", f"{self.subject}-settings", f"/{self.subject}.toml")
        self._pod.setdefault("volumes", []).append({"name": f"{self.subject}-settings", "configMap": Inline(name=name)})

    def _claim(self) -> Data:
        size = Inline(storage=f"{self._rng.randrange(5, 400, 5)}Gi")
        return {"accessModes": ("ReadWriteOnce",), "resources": {"requests": size}}

    def store(self) -> None:
        name = f"{self.subject}-data"
        self._mount(self._main, "data-dir", name)
        if self._kind == "StatefulSet":
            self._spec |= {"volumeClaimTemplates": [{"metadata": {"name": name}, "spec": self._claim()}]}
            self._spec["serviceName"] = f"{self.name}-peers"
            self._add("Service", "-peers", spec={"clusterIP": "None", "selector": self.labels})
        else:
            self._add("PersistentVolumeClaim", "-disk", spec=self._claim())
            claim = Inline(claimName=f"{self.name}-disk")
            self._pod.setdefault("volumes", []).append({"name": name, "persistentVolumeClaim": claim})

    def add_sidecar(self) -> None:
        sidecar, name = self._container(f"{self.subject}-shipper") | {"restartPolicy": "Always"}, f"{self.subject}-logs"
        self._mount(self._main, "log-dir", name)
        self._mount(sidecar, "watch-dir", name)
        self._pod["initContainers"] = [sidecar]
        self._pod.setdefault("volumes", []).append(Inline(name=name, emptyDir={}))

    def autoscale(self) -> None:
        least, most = self._spec.pop("replicas"), self._rng.randint(8, 40)
        target = Inline(apiVersion="apps/v1", kind=self._kind, name=self.name)
        usage = Inline(type="Utilization", averageUtilization=self._rng.randint(55, 85))
        metrics = [{"type": "Resource", "resource": {"name": "cpu", "target": usage}}]
        spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most, "metrics": metrics}
        self._add("HorizontalPodAutoscaler", spec=spec)
        self._need(needs.SCALE, f"{least} and {most}")

    def roll_gently(self) -> None:
        surge = self._rng.randint(1, 3)
        self._spec["strategy"] = {"rollingUpdate": Inline(maxSurge=surge, maxUnavailable=0)}
        self._need(needs.SURGE, surge)

    def budget(self) -> None:
        count = self._rng.randint(1, self._spec["replicas"] // 2)
        self._add("PodDisruptionBudget", spec={"maxUnavailable": count, "selector": {"matchLabels": self.labels}})
        self._need(needs.DRAINED, count)

    def admit_only(self, caller: "App") -> None:
        namespace = Inline({"kubernetes.io/metadata.name": caller.namespace})
        peer = {"namespaceSelector": {"matchLabels": namespace}} if caller.namespace != self.namespace else {}
        peer["podSelector"] = {"matchLabels": caller.labels}
        rule = {"from": [peer], "ports": [Inline(protocol="TCP", port=self._main["ports"][0]["containerPort"])]}
        self._add("NetworkPolicy", spec={"podSelector": {"matchLabels": self.labels}, "ingress": [rule]})
        self._need(needs.ONLY_CALLER, caller.name)

    def tolerate(self) -> None:
        key, value = f"{self._file.names.brand}.example/pool", self._file.names.subject()
        effect = self._rng.choice(("NoSchedule", "NoExecute"))
        self._pod["tolerations"] = [Inline(key=key, operator="Equal", value=value, effect=effect)]
        self._need(needs.TAINT, f"{key}={value}:{effect}")

    def watch_cluster(self) -> None:
        read = [self._rng.choice(each) for each in (("pods", "nodes"), ("deployments", "jobs", "ingresses"))]
        rules = [
            Inline(apiGroups=(API_GROUPS[each],), resources=(each,), verbs=("get", "list", "watch")) for each in read
        ]
        role = Inline(apiGroup="rbac.authorization.k8s.io", kind="ClusterRole", name=self.name)
        account = Inline(kind="ServiceAccount", name=self.name, namespace=self.namespace)
        self._pod["serviceAccountName"] = self.name
        self._add("ServiceAccount")
        self._file.add("ClusterRole", self.name, rules=rules)
        self._file.add("ClusterRoleBinding", self.name, roleRef=role, subjects=[account])
        self._need(needs.READS, " and ".join(read))


def route(file: Builder, *apps: App) -> None:
    """Adds an Ingress, whose last path is the root."""
    host, paths = f"{file.names.subject()}.{file.names.domain}", []
    for app in apps:
        path = "/" if app is apps[-1] else f"/{file.names.subject()}"
        service = Inline(name=app.name, port={"number": app.service_port})
        paths.append({"path": path, "pathType": "Prefix", "backend": {"service": service}})
        file.need(needs.ANSWERS, f"https://{host}{path}", app.name)
    tls = [Inline(hosts=(host,), secretName=f"{file.names.project}-tls")]
    spec = {
        "ingressClassName": f"{file.names.brand}-public",
        "tls": tls,
        "rules": [{"host": host, "http": {"paths": paths}}],
    }
    file.add("Ingress", file.names.project, apps[0].namespace, spec=spec)
