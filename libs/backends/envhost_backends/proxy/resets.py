"""Records the resets that came before an episode on its socket, for a server that keeps its place there.

They are kept as runs, so a session that is reset with no seed, one seed or rising seeds adds nothing to its headers.
"""

import logging
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from envhost import wire
from envhost_store.records import Header, Resets

log = logging.getLogger(__name__)

MOST_RESETS = 100_000
MOST_BYTES = 64 << 10


def extended(earlier: Sequence[Resets], spec: wire.Spec) -> list[Resets]:
    """The resets, and one more after them."""
    if earlier:
        *before, last = earlier
        stride = spec.seed - last.first.seed if last.count == 1 else last.stride
        if spec == replace(last.first, seed=last.first.seed + last.count * stride):
            return [*before, Resets(last.first, last.count + 1, stride)]
    return [*earlier, Resets(spec)]


def up_to(previous: Header) -> list[Resets]:
    """The resets before the episode that follows that one. Past the limits, the server starts over."""
    resets = extended(previous.earlier_resets or (), previous.spec)
    if sum(each.count for each in resets) <= MOST_RESETS and len(wire.encode(resets)) <= MOST_BYTES:
        return resets
    log.warning("session %s has had too many resets to record, so %s starts over", previous.session_id, previous.env)
    return []


def specs_of(resets: Sequence[Resets]) -> Iterator[wire.Spec]:
    for run in resets:
        for number in range(run.count):
            yield replace(run.first, seed=run.first.seed + number * run.stride)
