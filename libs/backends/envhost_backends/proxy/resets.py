"""Records the resets that preceded an episode on its socket, for a server whose episodes depend on that sequence.

The resets are run-length encoded. A session's headers therefore do not grow if it is reset with no seed, with the same
seed or with evenly rising seeds.
"""

import logging
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from envhost import wire
from envhost_store.records import Header, Resets

log = logging.getLogger(__name__)

MAX_RESETS = 100_000
MAX_BYTES = 64 << 10


def extended(earlier: Sequence[Resets], spec: wire.Spec) -> list[Resets]:
    """Return `earlier` with one more reset appended, extending the last run if possible."""
    if earlier:
        *before, last = earlier
        stride = spec.seed - last.first.seed if last.count == 1 else last.stride
        if spec == replace(last.first, seed=last.first.seed + last.count * stride):
            return [*before, Resets(last.first, last.count + 1, stride)]
    return [*earlier, Resets(spec)]


def up_to(previous: Header) -> list[Resets]:
    """Return the resets that precede the episode after `previous`. Past the limits, return none, to start over."""
    resets = extended(previous.earlier_resets or (), previous.spec)
    if sum(each.count for each in resets) <= MAX_RESETS and len(wire.encode(resets)) <= MAX_BYTES:
        return resets
    log.warning("session %s has had too many resets to record, so %s starts over", previous.session_id, previous.env)
    return []


def specs_of(resets: Sequence[Resets]) -> Iterator[wire.Spec]:
    for run in resets:
        for number in range(run.count):
            yield replace(run.first, seed=run.first.seed + number * run.stride)
