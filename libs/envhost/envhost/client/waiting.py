"""Warns the user when the client has to wait. Each reason is logged once, however many requests are waiting."""

import logging
import time
from collections import defaultdict

from envhost.errors import EnvhostError

QUIET_S = 60.0
"""A client repeats a warning only after its reason has been absent for this long."""

log = logging.getLogger("envhost.client")
_waiting: defaultdict[tuple[str, str], set[object]] = defaultdict(set)
"""The requests that are currently waiting in this process, by gateway and reason."""


class RetryWarnings:
    """One client's warnings.

    Each quota is a separate reason, because each has its own remedy. All outages count as one reason, whatever their
    messages say.
    """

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
