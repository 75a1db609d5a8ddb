"""Checks that a blob store can be used, without changing it or creating its folder."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from envhost_store.blobs import layout
from envhost_store.blobs.objects import BlobError, Entry
from envhost_store.blobs.store import open_blobs
from envhost_store.health.findings import Finding, Level

_UNUSABLE = "Steps that use a shell fail until it can be used. Others go on."


def check_blobs(place: str) -> Finding:
    try:
        blobs = open_blobs(place)
    except BlobError as error:
        return Finding(Level.ERROR, f"{error}.")
    name = f"The blob store, {blobs.objects.place},"
    try:
        claims, is_empty = blobs.claims(), blobs.is_empty()
    except BlobError as error:
        return Finding(Level.WARNING, f"envhost {error}.", _UNUSABLE)
    if "://" not in place and Path(place).exists() and not os.access(place, os.W_OK):
        return Finding(Level.WARNING, f"{name} cannot be written by this user.", _UNUSABLE)
    if len(claims) > 1:
        return describe_rival_claims(blobs.objects.place, claims)
    return Finding(Level.OK, f"{name} {'is empty' if is_empty else 'can be read'}.")


def describe_rival_claims(place: str, claims: Mapping[str, Entry], own_id: str | None = None) -> Finding:
    rivals = ", ".join(
        f"{entry.name} (last used {time.strftime('%Y-%m-%d %H:%M', time.gmtime(entry.written_at))} UTC)"
        for claim_id, entry in sorted(claims.items())
        if claim_id != own_id
    )
    return Finding(
        Level.WARNING,
        f"The blob store, {place}, has several claims, so no blob is removed. See {rivals}.",
        "Another deployment uses it, or Redis or the archive was emptied or restored. Give each deployment a store of "
        f"its own. Once this one has every episode whose files you want, delete the files in {place}/{layout.CLAIMS}.",
    )
