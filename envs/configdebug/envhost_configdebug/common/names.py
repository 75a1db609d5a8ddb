"""Invented names for generated files."""

import random

_FIRST = (
    "amber birch cedar delta ember fable garnet harbor indigo juniper kelp lumen maple nimbus opal pebble quartz river"
)
_SECOND = "atlas board cart desk feed forge grid hub ledger link mart notes pay post shop stack track vault works"


def project_name(rng: random.Random) -> str:
    return f"{rng.choice(_FIRST.split())}-{rng.choice(_SECOND.split())}"
