"""Sends each object in a file to a real kube-apiserver, as `kubectl create --dry-run=server` does.

A dry run stores nothing, so no image, host, webhook or path that an object names is ever opened.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from envhost_configdebug.common.base import LimitError, ParseError
from envhost_configdebug.documents.syntax.yaml_reader import load_all
from envhost_configdebug.formats.kubernetes.apiserver.dry_run import DryRun

_SEPARATOR = re.compile(r"(?m)^---(?=\s)")


class Refusal(NamedTuple):
    """Why the server refuses an object. `unserved` is its version and kind, if the server does not know them."""

    reason: str
    unserved: tuple[str, str] | None = None


def refusals(server: DryRun, text: str) -> Iterator[Refusal]:
    documents = [each for each in _SEPARATOR.split(text) if re.search(r"(?m)^[ \t]*[^\s#]", each)]
    if not documents:
        yield Refusal("no objects passed to apply")
    for document in documents:
        try:
            data = next((each.value for each in load_all(document, old_booleans=True)), None)
        except LimitError as error:
            yield Refusal(error.finding.message)
        except ParseError:
            yield from _unreadable(server, document)
        else:
            # kubectl resolves merge keys itself. Given them as YAML, the server takes an override for a duplicate.
            yield from _create(server, data, json.dumps(data) if "<<" in document else document)


def _create(server: DryRun, data: Any, body: str) -> Iterator[Refusal]:
    if data is None:
        return
    version, kind = (data.get("apiVersion"), data.get("kind")) if isinstance(data, dict) else (None, None)
    if not isinstance(version, str) or not isinstance(kind, str):
        yield Refusal("error validating data: apiVersion or kind not set")
    elif kind.endswith("List") and isinstance(data.get("items"), list):
        for item in data["items"]:
            yield from _create(server, item, json.dumps(item))
    else:
        namespace = data["metadata"].get("namespace") if isinstance(data.get("metadata"), dict) else None
        reply = server.create(version, kind, str(namespace or "default"), body)
        if reply.error:
            yield Refusal(reply.error, None if reply.served else (version, kind))


def _unreadable(server: DryRun, document: str) -> Iterator[Refusal]:
    """Sends a document that does not parse to its likely endpoint, so that the server reports the YAML error."""
    version, kind = (re.search(rf"(?m)^{key}: *['\"]?([\w./-]+)", document) for key in ("apiVersion", "kind"))
    address = (version[1], kind[1]) if version and kind else ("v1", "ConfigMap")
    reply = server.create(*address, "default", document)
    if reply.error:
        yield Refusal(reply.error)
