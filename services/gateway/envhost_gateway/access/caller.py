"""The identity and the permissions of a caller."""

from collections.abc import Sequence

from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_store.journal.layout import LOCAL_OWNER


class Caller:
    """A caller without quotas. The subclasses `KeyHolder` and `Visitor` enforce quotas.

    The sessions and episodes that a caller creates belong to its `owner`. An owner's id never contains a slash.
    """

    sees_session_ids = True
    """Whether the episodes that this caller reads include their session ids. A session id is enough to play or close
    that session."""
    trace_bytes = limits.TRACE_BYTES
    standalone_trace_bytes = limits.STANDALONE_TRACE_BYTES
    """The maximum total size of the separate traces that this caller may store between two steps."""

    def __init__(self, owner: str, admin: bool) -> None:
        self.owner = owner
        self.admin = admin

    def verify(self) -> None:
        """Raise `unauthenticated` if the caller's key has been revoked. A socket calls this for each message."""

    def spend_step(self) -> bool:
        """Try to count a step against the quota without waiting. If this returns False, await `wait_to_step`."""
        return True

    async def wait_to_step(self) -> None:
        """Count a step against the quota, which may need a request to Redis. Raise `over_quota` if it is used up."""

    async def admit_step(self) -> None:
        """Count other work, such as a model call, as a step. Raise `over_quota` if the step quota is used up."""
        if not self.spend_step():
            await self.wait_to_step()

    async def admit_sessions(self, session_ids: Sequence[str], hold: bool = True) -> None:
        """Raise `over_quota` if these sessions would exceed the quota. With `hold`, also reserve places for them."""

    async def admit_grade(self, episode_id: str | None = None) -> None:
        """Raise `over_quota` if the caller has too many grading jobs queued. Call this before queuing another."""

    async def allowed_grades(self, wanted: int) -> int:
        """Return how many grading jobs the caller may queue now, up to `wanted`."""
        return wanted

    def check_may_scan(self) -> None:
        """Raise `forbidden` if the caller may not send its own rubric to the judge."""

    def check_may_use_proxy(self) -> None:
        """Raise `forbidden` if the caller may not use the model proxy."""

    def may_read(self, owner: str) -> bool:
        """Return whether the caller may read, fork and grade an episode of `owner`, given the episode's id."""
        return self.admin or owner == self.owner

    def listed_owner(self) -> str | None:
        """Return the owner that this caller's lists are restricted to, or None if they include every owner.

        Raises:
            EnvhostError: `forbidden` if the caller may not list anything.
        """
        return None if self.admin else self.owner

    def check_owner(self, owner: str | None) -> None:
        """Raise `forbidden` if the caller may not pass this `owner` parameter. The owner need not exist."""
        if owner and owner != self.owner and not self.admin:
            raise EnvhostError("forbidden", "owner: only an admin may name another owner; leave it out")


LOCAL = Caller(LOCAL_OWNER, admin=True)
