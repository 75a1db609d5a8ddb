"""Tells the user why the client is waiting: once for each reason, however many requests and clients wait for it."""

import logging
import time
from collections import defaultdict

from envhost.errors import EnvhostError

QUIET_S = 60.0
"""A client warns of a reason again only after it has not met it for this long."""

log = logging.getLogger("envhost.client")
_waiting: defaultdict[tuple[str, str], set[object]] = defaultdict(set)
"""The requests of this whole process that are waiting now, by gateway and reason."""


class RetryWarnings:
    """One client's warnings. Quotas differ in their remedies, so each is a reason. An outage is one, in any words."""

    def __init__(self, url: str, deadline: float) -> None:
        self._url = url
        self._deadline = deadline
        self._quiet_until: dict[str, float] = {}

    def note_wait(self, request: object, what: str, failure: EnvhostError) -> None:
        reason, now = failure.message if failure.code == "over_quota" else failure.code, time.monotonic()
        others = _waiting[self._url, reason]
        is_news = not others and now >= self._quiet_until.get(reason, now)
        others.add(request)
        self._quiet_until[reason] = now + QUIET_S
        if is_news:
            log.warning(
                "envhost: waiting up to %g s for %s at %s: %s", self._deadline, what, self._url, failure.message
            )

    def note_end(self, request: object) -> None:
        for reason in self._quiet_until:
            _waiting[self._url, reason].discard(request)
