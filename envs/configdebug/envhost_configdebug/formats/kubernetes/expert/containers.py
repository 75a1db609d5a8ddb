"""Checks of a container's variables, mounts, probes and resources."""

import posixpath
import re
from collections.abc import Iterator

from envhost_configdebug.common.base import Hints
from envhost_configdebug.documents.changes import Part, add, exchange, remove, swap, together, write
from envhost_configdebug.documents.checks import Check, Mistake, agree, intact, is_within, items, replaced
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.expert import needs
from envhost_configdebug.formats.kubernetes.expert.system import System, Workload
from envhost_configdebug.formats.kubernetes.syntax.values import quantity

_FOLDERS = ("/etc", "/srv", "/var/lib")
_PATH_FLAG = re.compile(r"--([\w-]{0,40}dir|config)=(/\S+)")


def _containers(system: System) -> Iterator[tuple[Workload, Node]]:
    return ((each, container) for each in system.workloads for container in each.containers)


def sources(system: System, required: Hints) -> Iterator[Check]:
    """Reports a ConfigMap that is read as a Secret. One mistake also pastes a literal value beside the reference."""
    for workload, container in _containers(system):
        for variable in items(container["env"]):
            source = variable["valueFrom"]["configMapKeyRef"] or variable["valueFrom"]["secretKeyRef"]
            name, kind = source["name"].raw, Part(source.head)
            value = system.find("ConfigMap", workload.namespace, name)["data"][source["key"].raw] if source else None
            if not value or system.find("Secret", workload.namespace, name):
                continue
            as_secret = write({kind: "secretKeyRef"})
            pasted = add(variable, "value", f"'{value.raw}0'" if value.raw.isdigit() else "changeme")
            mistakes = [
                Mistake("config-read-as-secret", as_secret),
                Mistake("pasted-value-workaround", together(as_secret, pasted)),
            ]
            symptom = workload.logs(
                f'CreateContainerConfigError: secret "{name}" not found, for {variable["name"].raw}'
            )
            repair = together(write({kind: "configMapKeyRef"}), remove(variable, "value"))
            yield Check(kind.text == "configMapKeyRef", source, symptom, repair, mistakes)


def variable_order(system: System, required: Hints) -> Iterator[Check]:
    """`$(NAME)` expands only a variable that comes earlier."""
    for workload, container in _containers(system):
        variables = {each["name"].raw: each for each in items(container["env"])}
        for variable in variables.values():
            for name in re.findall(r"(?<!\$)\$\((\w+)\)", variable["value"].raw)[:10]:
                if (used := variables.get(name, variable)) is not variable:
                    symptom = workload.logs(f"authentication failed for {variable['name'].raw}")
                    change = exchange(used, variable)
                    mistakes = [Mistake("variable-used-too-early", change)]
                    yield Check(used.start < variable.start, variable, symptom, change, mistakes)


def mount_names(system: System, required: Hints) -> Iterator[Check]:
    """Checks that a mount names its volume, and not the volume's ConfigMap or claim."""
    for workload in system.workloads:
        mounts = [Part(mount["name"]) for each in workload.containers for mount in items(each["volumeMounts"])]
        volumes = {volume["name"].raw: volume for volume in items(workload.pod["volumes"])}
        for name, volume in volumes.items():
            source = (volume["configMap"]["name"] or volume["persistentVolumeClaim"]["claimName"]).raw
            if not source or source in volumes:
                continue
            own = [mount for mount in mounts if mount.text in (name, source)]
            renamed = write(dict.fromkeys([Part(volume["name"]), *own], source))
            for mount in own:
                mistakes = [Mistake("mount-names-source", write({mount: source}), [renamed])]
                yield agree({mount: name}, workload.logs(f"FailedMount: {source}"), mistakes)


def mount_paths(system: System, required: Hints) -> Iterator[Check]:
    """Reports a folder that the arguments need but that is not mounted, when some other mount is unused."""
    for workload, container in _containers(system):
        flags = _PATH_FLAG.findall(" ".join(each.raw for each in items(container["args"])))[:10]
        folders = {path: posixpath.dirname(path) if flag == "config" else path for flag, path in flags}
        mounts = {_folder_of(each): each for each in items(container["volumeMounts"])}
        unused = [mount for at, mount in mounts.items() if not any(is_within(each, at) for each in folders.values())]
        for path, folder in folders.items():
            if mount := mounts.get(folder):
                yield intact(list(_misplaced(mount, folder, path)))
            elif unused and not any(is_within(folder, each) for each in mounts):
                symptom = workload.logs(f"CrashLoopBackOff: cannot open {path}")
                yield agree({Part(unused[0]["mountPath"]): folder}, symptom)


def _folder_of(mount: Node) -> str:
    """Returns the folder in which the volume's files appear, ignoring any `subPath`."""
    return mount["mountPath"].raw.removesuffix(f"/{mount['subPath'].raw}")


def _misplaced(mount: Node, folder: str, path: str) -> Iterator[Mistake]:
    target = Part(mount["mountPath"])
    one_file = [together(write({target: path}), add(mount, "subPath", posixpath.basename(path)))] * (path != folder)
    for wrong in (path, *(f"{each}/{posixpath.basename(folder)}" for each in _FOLDERS)):
        yield Mistake("mount-misses-path", write({target: wrong}), one_file)


def probes(system: System, required: Hints) -> Iterator[Check]:
    for workload in system.workloads:
        ready, live = (Part(workload.main[probe]["httpGet"]["path"]) for probe in ("readinessProbe", "livenessProbe"))
        if ready.text and live.text:
            wanted = required.get(needs.READY.format(workload.name))
            holds = wanted is None or ready.text == wanted != live.text
            symptom = workload.logs("Killing: the container is restarted again and again under load")
            yield Check(holds, live.node, symptom, swap(ready, live), [Mistake("probes-swapped", swap(ready, live))])


def resources(system: System, required: Hints) -> Iterator[Check]:
    for workload in system.workloads:
        amounts = workload.main["resources"]
        cpu, memory = Part(amounts["requests"]["cpu"]), Part(amounts["limits"]["memory"])
        lacks_unit = cpu.text.isdigit() and 0 < (quantity(amounts["limits"]["cpu"].raw) or 0) < (
            quantity(cpu.text) or 0
        )
        wanted = required.get(needs.CPU.format(workload.name), cpu.text + "m" * lacks_unit)
        symptom = f"kubectl describe node: {workload.name} has requested {cpu.text or 0} of the CPU"
        mistakes = replaced("cpu-without-unit", cpu, [cpu.text.removesuffix("m")]) if amounts["limits"]["cpu"] else []
        yield agree({cpu: wanted}, symptom, mistakes, quantity)
        size = required.get(needs.MEMORY.format(workload.name))
        symptom = workload.logs("OOMKilled, with less memory in use than it is meant to have")
        mistakes = replaced("decimal-memory-unit", memory, [memory.text.removesuffix("i")])
        # A limit that falls below the request would be refused, which is another kind of fault.
        is_roomy = 2 * (quantity(amounts["requests"]["memory"].raw) or 0) <= (quantity(memory.text) or 0)
        yield agree({memory: f"{size}Mi" if size else memory.text}, symptom, mistakes * is_roomy, quantity)


RULES = (sources, variable_order, mount_names, mount_paths, probes, resources)
