"""Merges the standalone traces that preceded each step with the step's own trace, as an episode is read."""

import asyncio
from collections.abc import AsyncIterator

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.traces import TraceError, form
from envhost_store import decoding
from envhost_store.archive.entries import Summary
from envhost_store.journal.standalone_traces import AFTER_ARCHIVING, StoredTrace
from envhost_store.records import NO_TRACE

_DAMAGED = Raw(b'{"damaged":true,"messages":[]}')


class TraceMerger:
    """Builds one trace per step. Request the steps in order, starting from the step at which `standalone` begins."""

    def __init__(self, episode: Summary, standalone: AsyncIterator[StoredTrace]) -> None:
        self._episode = episode
        self._standalone = standalone
        self._ahead: StoredTrace | None = None

    async def of_step(self, number: int, own: Raw = NO_TRACE) -> Raw:
        """Return a step's merged trace.

        The last step of an ended episode also gets the traces that arrived after it.
        """
        before = await self._up_to(number)
        is_end = number == self._episode.last_step and self._episode.status != "live"
        after = await self._up_to(AFTER_ARCHIVING) if is_end else []
        return await asyncio.to_thread(_joined, before, own, after) if before or after else own

    async def _up_to(self, step: int) -> list[StoredTrace]:
        found = []
        while trace := self._ahead or await anext(self._standalone, None):
            self._ahead = trace if trace.step > step else None
            if self._ahead:
                break
            found.append(trace)
        return found


def _joined(before: list[StoredTrace], own: Raw, after: list[StoredTrace]) -> Raw:
    """Join traces into one. If any is damaged, so is the result, because the others may refer to it.

    The episode itself is not affected.
    """
    records = [decoding.read_standalone_trace(each.record) for each in (*before, *after)]
    texts = [each.trace for each in records if each]
    if len(texts) < len(records):
        return _DAMAGED
    if len(before) == 1 and not (own or after):
        return texts[0]
    earlier, late = texts[: len(before)] + ([own] if own else []), texts[len(before) :]
    try:
        traces = [form.parse(msgspec.json.decode(each)) for each in earlier]
        traces += [form.as_late(form.parse(msgspec.json.decode(each))) for each in late]
    except (TraceError, ValueError):
        return _DAMAGED
    return Raw(wire.encode(form.join(traces)))
