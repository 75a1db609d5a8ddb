"""The registry of foreign environments: a Redis hash from name to `Registration`. This is a released format."""

import contextlib
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from envhost import wire
from envhost_backends.proxy import PREFIX
from envhost_store.journal import Journal
from envhost_store.journal.transactions import Transaction
from envhost_store.records import FORMAT

_KEY = f"{PREFIX}registry"
MATCHES_NEEDED = 8

Determinism = Literal["unknown", "same", "different"]
_Text = Annotated[str, Meta(max_length=20_000)]
_Url = Annotated[str, Meta(max_length=2000)]
_Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=128)]


class Source(Struct, forbid_unknown_fields=True, kw_only=True, frozen=True, omit_defaults=True):
    """An OpenEnv server, given by `url` or by `image`.

    The fields from `deterministic` on are the same as the keys of `[envs.NAME]` in envhost.toml.
    """

    url: Annotated[
        _Url | Annotated[list[_Url], Meta(min_length=1, max_length=256)] | None,
        Meta(description="The server's base URL, or the URLs of several servers of one version."),
    ] = None
    folder: Annotated[
        str | None, Meta(description="The folder that holds the server's code. Only `envhost up` may set this field.")
    ] = None
    image: Annotated[
        Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$", max_length=500)] | None,
        Meta(description="The container image that runs the server."),
    ] = None
    port: Annotated[
        Annotated[int, Meta(ge=1, le=65535)] | None,
        Meta(description="The port that the image's server listens on. The default is the image's `EXPOSE`, or 8000."),
    ] = None
    containers: Annotated[
        int, Meta(ge=1, le=256, description="The maximum number of the image's containers that run at once.")
    ] = 8
    memory_mb: Annotated[int, Meta(ge=64, le=1 << 20, description="The memory limit of each container.")] = 1024
    variables: Annotated[
        dict[_Variable, _Text], Meta(max_length=64, description="Environment variables for the containers.")
    ] = {}
    deterministic: Annotated[
        bool | None, Meta(description="Whether the server is deterministic. By default, envhost finds that out.")
    ] = None
    ignore: Annotated[
        list[_Text], Meta(max_length=64, description="Fields, at any depth, that may differ in a replay.")
    ] = []
    rubric: Annotated[_Text, Meta(description="A rubric, which enables the `judge` grader for the episodes.")] = ""
    instructions: Annotated[str, Meta(description="The instructions that a model is given.")] = ""
    options: Annotated[dict[str, Any], Meta(description="Defaults for the options of a reset.")] = {}
    max_steps: Annotated[int | None, Meta(description="The step at which an episode is truncated.")] = None
    score: Annotated[list[float] | None, Meta(description="The summed rewards that score 0 and 1.")] = None

    @property
    def urls(self) -> list[str]:
        """The servers' URLs. The list is empty if a launcher runs the servers."""
        return [self.url] if isinstance(self.url, str) else self.url or []


class Registration(Struct, kw_only=True, frozen=True):
    """A registered foreign environment, and what envhost has learnt about its server.

    `token` changes each time that the name is added. `description` is None until the server has responded.
    """

    format: int = FORMAT
    name: str
    token: str
    source: Source
    description: dict[str, Any] | None = None
    readme: str | None = None
    image_id: str | None = None
    slots_each: int = msgspec.field(default=1, name="seats_each")
    """The number of sessions that one container accepts."""
    found: Determinism = "unknown"
    """Whether replays have matched the stored episodes so far. One match sets it to `same`, which is weak evidence."""
    first_ending: float | None = None
    matches: tuple[int, int] = (0, 0)
    """Counts of ended episodes that matched their replays: those with the last reward `first_ending`, and others."""
    ignores_seed: bool = False
    """Whether different seeds gave the same first observation and state."""
    keeps_place: bool = False
    """Whether the server ignores the seed, but advances to a new episode with each reset of the same socket."""
    reset_problem: str = ""
    """The reason why the probe could not compare the server's resets, if it could not."""

    @property
    def replays(self) -> Determinism:
        """Whether the server is deterministic, as declared by the operator or shown by enough replays.

        Matching replays must include episodes with different final rewards. An episode of wrong guesses would match
        whichever hidden answer the server had drawn.
        """
        if (declared := self.source.deterministic) is not None:
            return "same" if declared else "different"
        return "unknown" if self.found == "same" and min(self.matches) < MATCHES_NEEDED else self.found

    def needs_match(self, last_reward: float | None) -> bool:
        """Return whether replaying an episode with this final reward would help to decide `replays`."""
        return self.replays == "unknown" and self.matches[last_reward != self.first_ending] < MATCHES_NEEDED

    def after_difference(self) -> Self:
        return replace(self, found="different")

    def after_match(self) -> Self:
        """Record a matching replay. Once a replay has differed, later matches change nothing."""
        return replace(self, found="same") if self.found == "unknown" else self

    def after_whole_match(self, last_reward: float | None) -> Self:
        usual, other = self.matches
        ending = self.first_ending if usual else last_reward
        usual, other = (usual + 1, other) if last_reward == ending else (usual, other + 1)
        matches = min(usual, MATCHES_NEEDED), min(other, MATCHES_NEEDED)
        return replace(self.after_match(), first_ending=ending, matches=matches)

    def after_examination(self, new: Self) -> Self:
        """Merge the result of probing the same server again.

        Earlier findings are kept, because a probe can miss them.
        """
        return replace(
            new,
            found="different" if new.found == "different" else self.found,
            first_ending=self.first_ending,
            matches=self.matches,
            ignores_seed=self.ignores_seed or new.ignores_seed,
            keeps_place=self.keeps_place or new.keeps_place,
            reset_problem=self.reset_problem and new.reset_problem,
        )

    def slots(self) -> dict[str, str]:
        """Map the lease name of each slot to the name of the container that holds the slot."""
        count = self.source.containers * self.slots_each
        return {f"seat:{self.token}:{slot}": f"{self.token}-{slot // self.slots_each}" for slot in range(count)}


_decode = msgspec.json.Decoder(Registration).decode


class Registry:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def all(self) -> dict[str, Registration]:
        """Return every registration, except those that a newer envhost wrote in a format that this one cannot read."""
        found = []
        for stored in await self._journal.ask(_KEY, "HVALS"):
            with contextlib.suppress(msgspec.ValidationError):
                found.append(_decode(stored))
        return {each.name: each for each in found if each.format == FORMAT}

    async def put(self, registration: Registration) -> bool:
        """Store a registration. Return False if another complete registration already has the name.

        A folder's registration can always be replaced. It stays in the registry after the folder is no longer served
        only to preserve what was learnt about its server.
        """
        while True:
            stored = await self._journal.ask(_KEY, "HGET", registration.name)
            old = _decode(stored) if stored else None
            if old and old.description and not old.source.folder and old.token != registration.token:
                return False
            if await self._swap(registration.name, stored, registration):
                return True

    async def change(self, registration: Registration, **fields: Any) -> bool:
        """Update a registration's fields. Return False if it has been removed."""
        return await self.update(registration, lambda known: replace(known, **fields))

    async def update(self, registration: Registration, updated: Callable[[Registration], Registration]) -> bool:
        """Atomically replace the stored registration with `updated(stored)`. Return False if it has been removed."""
        while stored := await self._stored(registration):
            if await self._swap(registration.name, stored, updated(_decode(stored))):
                return True
        return False

    async def remove(self, registration: Registration) -> None:
        while stored := await self._stored(registration):
            await self._swap(registration.name, stored, None)

    async def _stored(self, registration: Registration) -> bytes | None:
        stored: bytes | None = await self._journal.ask(_KEY, "HGET", registration.name)
        return stored if stored and _decode(stored).token == registration.token else None

    async def _swap(self, name: str, old: bytes | None, new: Registration | None) -> bool:
        change = Transaction(0).expect(old.decode() if old else "false", "HGET", _KEY, name)
        change = change.do("HSET", _KEY, name, wire.encode(new).decode()) if new else change.do("HDEL", _KEY, name)
        return await self._journal.transactions.commit(change, essential=True)
