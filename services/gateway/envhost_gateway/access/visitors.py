"""Enforces the quotas of a public service's anonymous visitors.

All visitors count as one owner with one set of quotas. Each IP address may use a share of those quotas.
"""

from collections.abc import Sequence

from envhost.cache import BoundedCache
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.access.addresses import Addresses
from envhost_gateway.access.caller import Caller
from envhost_gateway.access.quotas import KeyHolder, StepAllowance, over_quota, too_many_sessions
from envhost_gateway.settings import Settings
from envhost_store.archive import AsyncArchive
from envhost_store.journal.quotas import Quotas, Reservation, Share
from envhost_store.keys import Key

VISITORS_OWNER = "public"
_ONE_ADDRESS = "each visitor's address"
_CACHED_VISITORS = 10_000


class Visitors:
    """The quotas that all visitors share, and a cache of this gateway's recent visitors."""

    def __init__(self, settings: Settings, quotas: Quotas, archive: AsyncArchive) -> None:
        key = Key(
            key_id=VISITORS_OWNER,
            name="this service's visitors",
            created_at=0,
            max_sessions=settings.visitor_sessions,
            max_steps_per_s=settings.visitor_steps_per_s,
            max_queued_grades=settings.visitor_queued_grades,
        )
        self.together = KeyHolder(key, quotas, archive)
        self.quotas = quotas
        self.archive = archive
        self.sessions_each = _share_of(settings.visitor_share, settings.visitor_sessions)
        self.steps_per_s_each = settings.visitor_share * settings.visitor_steps_per_s
        self.queued_grades_each = _share_of(settings.visitor_share, settings.visitor_queued_grades)
        self._addresses = Addresses(settings.proxy_networks)
        self._recent = BoundedCache[str, Visitor](_CACHED_VISITORS)

    def visitor(self, peer: str, forwarded_for: str) -> "Visitor":
        address = self._addresses.of_visitor(peer, forwarded_for)
        visitor = self._recent.get(address) or Visitor(self, address)
        self._recent.put(address, visitor)
        return visitor


class Visitor(Caller):
    """An anonymous caller, identified by its IP address.

    All visitors have the same owner, so any visitor that learns a session's id can use that session.
    """

    sees_session_ids = False
    trace_bytes = standalone_trace_bytes = limits.ACTION_BYTES

    def __init__(self, visitors: Visitors, address: str) -> None:
        super().__init__(VISITORS_OWNER, admin=False)
        self._all = visitors
        self._address = address
        self._steps = StepAllowance(visitors.quotas, f"{self.owner}:{address}", _ONE_ADDRESS, visitors.steps_per_s_each)

    def spend_step(self) -> bool:
        if not self._steps.spend():
            return False
        if self._all.together.spend_step():
            return True
        self._steps.refund()
        return False

    async def wait_to_step(self) -> None:
        """Check the address's own bucket first, so that a refused step does not use up the shared quota."""
        await self._steps.draw_and_spend()
        await self._all.together.wait_to_step()

    async def admit_sessions(self, session_ids: Sequence[str], hold: bool = True) -> None:
        together, share = self._all.together, Share(self._address, self._all.sessions_each)
        outcome, wanted = await together.reserve_sessions(session_ids, share, hold), len(session_ids)
        if outcome is Reservation.OVER_SHARE:
            raise too_many_sessions(_ONE_ADDRESS, share.most, wanted, "close some, or wait for them to expire")
        if outcome is Reservation.OVER_QUOTA:
            raise too_many_sessions(together.key.name, together.key.max_sessions, wanted, "wait for some to end")

    async def admit_grade(self, episode_id: str | None = None) -> None:
        """Check the shared quota, and then the address's share of it.

        A job does not record the address that requested it. This method therefore counts the unfinished jobs of all
        episodes for which this address has requested a grade.
        """
        quotas, most = self._all.quotas, self._all.queued_grades_each
        await self._all.together.admit_grade()
        if named := await quotas.graded_episodes(self.owner, self._address):
            grades = await self._all.archive.run(lambda sql: sql.grades.of_episodes(named))
            if sum(job.status in ("queued", "running") for jobs in grades.values() for job in jobs) >= most:
                raise over_quota(_ONE_ADDRESS, f"{most} queued grades", "wait for some to end", 2)
        if episode_id:
            await quotas.note_graded_episode(self.owner, self._address, episode_id)

    def check_may_scan(self) -> None:
        raise EnvhostError("forbidden", "a public service does not allow scans or custom rubrics")

    def check_may_use_proxy(self) -> None:
        raise EnvhostError("forbidden", "a public service has no model proxy; call your own model, and send a trace")

    def listed_owner(self) -> str | None:
        raise EnvhostError("forbidden", "a public service lists nothing; ask for an episode or a session by its id")


def _share_of(share: float, total: int) -> int:
    return min(total, max(1, round(share * total)))
