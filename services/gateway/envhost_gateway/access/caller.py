"""Who is calling, and what they may still do."""

from collections.abc import Sequence

from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_store.journal.layout import LOCAL_OWNER


class Caller:
    """A caller with no quota. Sessions and episodes belong to its `owner`, which has no slash in it."""

    sees_session_ids = True
    """Whether an episode that it reads names its session. Whoever has that id can play and end the session."""
    trace_bytes = limits.TRACE_BYTES
    standalone_trace_bytes = limits.STANDALONE_TRACE_BYTES
    """The most that it may store as traces of their own between two steps."""

    def __init__(self, owner: str, admin: bool) -> None:
        self.owner = owner
        self.admin = admin

    def verify(self) -> None:
        """Called for each message on a socket. Raises `EnvhostError` if the caller's key has been revoked."""

    def spend_step(self) -> bool:
        """Called before each step. If it is False, the step must `wait_to_step` instead."""
        return True

    async def wait_to_step(self) -> None:
        """Raises `over_quota` if there have been too many steps."""

    async def admit_step(self) -> None:
        """Count other work as a step. Raises `over_quota` if there have been too many."""
        if not self.spend_step():
            await self.wait_to_step()

    async def admit_sessions(self, session_ids: Sequence[str], hold: bool = True) -> None:
        """Raises `over_quota` if these sessions would be too many. With `hold`, they count from now on."""

    async def admit_grade(self, episode_id: str | None = None) -> None:
        """Called before a grading job is queued for an episode. Raises `over_quota` if too many are."""

    async def allowed_grades(self, wanted: int) -> int:
        """How many of so many grading jobs it may queue now."""
        return wanted

    def check_may_scan(self) -> None:
        """Raises `forbidden` if it may not ask the judge a question of its own."""

    def check_may_use_proxy(self) -> None:
        """Raises `forbidden` if it may not use the model proxy."""

    def may_read(self, owner: str) -> bool:
        """Whether it may read, fork and grade an episode of this owner's, whose id it holds."""
        return self.admin or owner == self.owner

    def listed_owner(self) -> str | None:
        """The owner whose things it may list, or None for everybody's. Raises `forbidden` if it may list nothing."""
        return None if self.admin else self.owner

    def check_owner(self, owner: str | None) -> None:
        """Raises `forbidden` if it may not name that owner, whether or not there is one."""
        if owner and owner != self.owner and not self.admin:
            raise EnvhostError("forbidden", "owner: only an admin may name another owner; leave it out")


LOCAL = Caller(LOCAL_OWNER, admin=True)
