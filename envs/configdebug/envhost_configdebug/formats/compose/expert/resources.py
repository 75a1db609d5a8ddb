"""Checks of a service's secrets, mounts, memory limit, grace period and replicas."""

import posixpath
from collections.abc import Iterator

from envhost_configdebug.common.base import Hints
from envhost_configdebug.documents.changes import (
    Change,
    Part,
    add,
    add_member,
    remove,
    remove_member,
    swap,
    together,
    write,
)
from envhost_configdebug.documents.checks import Check, Mistake, agree, intact, is_within, replaced
from envhost_configdebug.formats.compose.expert import needs
from envhost_configdebug.formats.compose.expert.stack import Mount, Service, Stack
from envhost_configdebug.formats.compose.syntax import values

_SECRETS = "/run/secrets/"
_FOLDERS = ("/var/lib", "/srv", "/var/opt")


def _secret_in(variable: Part) -> str:
    return variable.text.removeprefix(_SECRETS) if variable.text.startswith(_SECRETS) else ""


def _granted(service: Service, secret: str) -> Change:
    return together() if secret in service.secrets else add_member(service.node, "secrets", secret)


def _withheld(service: Service, secret: str) -> Change:
    return remove_member(service.node, "secrets", service.secrets[secret]) if secret in service.secrets else together()


def secrets(stack: Stack, required: Hints) -> Iterator[Check]:
    for service in stack.services:
        for variable in service.variables.values():
            if secret := _secret_in(variable):
                symptom = service.logs(f"open {variable.text}: no such file or directory")
                mistakes = [Mistake("secret-not-granted", _withheld(service, secret))]
                yield Check(secret in service.secrets, variable.node, symptom, _granted(service, secret), mistakes)


def passwords(stack: Stack, required: Hints) -> Iterator[Check]:
    """Checks that a client reads its store's password. The injected mistake reads another granted secret instead."""
    for client, server, name, user, *_ in stack.links:
        variable = client.variable(name.removesuffix("URL") + "PASSWORD_FILE")
        if (secret := _secret_in(server.variable(server.image.password))) and variable.text:
            symptom = server.logs(f'password authentication failed for user "{user.text}" of {client.name}')
            repair = together(write({variable: _SECRETS + secret}), _granted(client, secret))
            others = [write({variable: _SECRETS + other}) for other in client.secrets if other != secret]
            mistakes = [
                Mistake("wrong-secret-workaround", together(each, _withheld(client, secret))) for each in others
            ]
            yield Check(_secret_in(variable) == secret, variable.node, symptom, repair, mistakes)


def mount_targets(stack: Stack, required: Hints) -> Iterator[Check]:
    """Reports a path that the image or the command needs but that is not mounted, when some other mount is unused."""
    for service in stack.services:
        named = [path for flag, path in service.flags.items() if flag.endswith(("-dir", "config")) and path[0] == "/"]
        paths = [service.image.data] if service.image.data and "PGDATA" not in service.variables else named[:10]
        targets = {mount.target.text.rstrip("/"): mount.target for mount in service.mounts}
        unused = [part for path, part in targets.items() if not any(is_within(each, path) for each in paths)]
        for path in paths:
            if path in targets:
                wrong = service.image.data_elsewhere or [f"{each}/{posixpath.basename(path)}" for each in _FOLDERS]
                yield intact(replaced("mount-misses-path", targets[path], wrong))
            elif unused and not any(is_within(path, each) for each in targets):
                lost = "started with no data after its container was replaced"
                symptom = service.logs(lost if service.image.data else f"stat {path}: no such file or directory")
                yield agree({unused[0]: path}, symptom)


def _with_access(mount: Mount, read_only: bool) -> Change:
    if mount.node.fields:
        return add(mount.node, "read_only", "true") if read_only else remove(mount.node, "read_only")
    return write({mount.mode: ":ro" if read_only else ""})


def volumes(stack: Stack, required: Hints) -> Iterator[Check]:
    by_source: dict[str, list[tuple[Service, Mount]]] = {}
    for service in stack.services:
        for mount in service.mounts:
            by_source.setdefault(mount.source.text, []).append((service, mount))
    for key, declared in stack.root["volumes"].fields.items():
        users, name = by_source.get(key, []), declared["name"].raw
        renamed = write({Part(declared.head): name} | {mount.source: name for _, mount in users})
        renamings = [renamed, together(renamed, remove(declared, "name"))]
        readers = [mount for _, mount in users if mount.read_only][:3]
        writer = required.get(needs.WRITER.format(key))
        for service, mount in users:
            misnamed = Mistake("volume-name-for-key", write({mount.source: name}), renamings)
            mistakes = [misnamed] if name and service.runs_by_default else []
            for reader in () if mount.read_only else readers:
                moved = together(_with_access(mount, True), _with_access(reader, False))
                mistakes.append(Mistake("read-only-on-wrong-side", moved))
            outcome = "read-only file system" if mount.read_only else "a test write succeeded"
            holds = not writer or mount.read_only == (service.name != writer)
            symptom = service.logs(f"write {mount.target.text}/.lock: {outcome}")
            yield Check(holds, mount.node, symptom, _with_access(mount, not mount.read_only), mistakes)
        for service, mount in by_source.get(name, []) if name and not stack.root["volumes"][name] else ():
            yield agree({mount.source: key}, service.logs(f"no such volume: {name}"))


def limits(stack: Stack, required: Hints) -> Iterator[Check]:
    for service in stack.services:
        node = service.node
        memory = Part(node["mem_limit"] or node["deploy"]["resources"]["limits"]["memory"])
        wanted = required.get(needs.MEMORY.format(service.name))
        number, unit = memory.text[:-1], memory.text[-1:]
        wrong = [number + {"m": "g", "M": "G"}[unit], f"{number}000k"] if unit in ("m", "M") else []
        symptom = f"docker stats: {service.name}-1 has a memory limit of {memory.text}"
        mistakes = replaced("wrong-memory-unit", memory, wrong)
        yield agree({memory: f"{wanted}m" if wanted else memory.text}, symptom, mistakes, values.size)
        grace = Part(node["stop_grace_period"])
        wanted = required.get(needs.GRACE.format(service.name))
        symptom = f"{service.name}-1 exited with code 137 when it was stopped, in the middle of its work"
        mistakes = replaced("short-grace-period", grace, _shorter(grace.text))
        yield agree({grace: f"{wanted}s" if wanted else grace.text}, symptom, mistakes, values.duration)


def _shorter(duration: str) -> list[str]:
    """Returns wrong, shorter durations: the seconds written as milliseconds, or 150 seconds written as `1m50s`."""
    try:
        seconds = int(values.duration(duration))
    except ValueError:
        return []
    return [f"{seconds}ms", *[f"{seconds // 100}m{seconds % 100}s"] * (seconds > 100 and seconds % 100 < 60)]


def copies(stack: Stack, required: Hints) -> Iterator[Check]:
    counts = {each: Part(each.node["scale"] or each.node["deploy"]["replicas"]) for each in stack.services}
    singles = [each for each, count in counts.items() if each.node["container_name"] and count.text == "1"][:3]
    for service, count in counts.items():
        mistakes = []
        for single in singles if count.text not in ("", "0", "1") else ():
            unstated = remove_member(single.node, "deploy", counts[single].node)
            mistakes.append(Mistake("replicas-on-wrong-service", swap(count, counts[single]), [unstated]))
        wanted = required.get(needs.COPIES.format(service.name), count.text)
        symptom = f"docker compose ps: {service.name} has {count.text or 1} running"
        yield agree({count: wanted}, symptom, mistakes, lambda text: text or "1")


RULES = (secrets, passwords, mount_targets, volumes, limits, copies)
