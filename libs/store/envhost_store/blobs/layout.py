"""The object names in a blob store. They are a stored format, and are the same in a folder and in a bucket.

| Name | Contents |
|---|---|
| `data/AB/DIGEST` | a blob, whose digest begins with AB |
| `aside/AB/DIGEST.TIME` | a blob that the collector set aside at TIME, in milliseconds. It can still be read. |
| `pins/HASH` | a `Pin`, under the digest of its name |
| `claims/ID` | the number of passes that the collector of deployment ID has begun |
| `tmp/` | files that are still being written (in a folder only) |
"""

import hashlib
import re

from msgspec import Struct

from envhost.wire import Digest

DATA, ASIDE, PINS, CLAIMS, TEMPORARY = "data/", "aside/", "pins/", "claims/", "tmp/"

DIGEST = re.compile(r"[0-9a-f]{64}")
DATA_NAME = re.compile(rf"{DATA}../({DIGEST.pattern})")
ASIDE_NAME = re.compile(rf"{ASIDE}../({DIGEST.pattern})\.(\d+)")
PIN_NAME = re.compile(PINS + DIGEST.pattern)
CLAIM_NAME = re.compile(rf"{CLAIMS}([0-9a-f]{{16}})")


class Pin(Struct):
    name: str
    snapshots: list[Digest]


def data_name(digest: str) -> str:
    return f"{DATA}{digest[:2]}/{digest}"


def aside_prefix(digest: str) -> str:
    return f"{ASIDE}{digest[:2]}/{digest}."


def aside_name(digest: str, at: float) -> str:
    return f"{aside_prefix(digest)}{int(at * 1000)}"


def pin_name(name: str) -> str:
    return PINS + hashlib.sha256(name.encode()).hexdigest()
