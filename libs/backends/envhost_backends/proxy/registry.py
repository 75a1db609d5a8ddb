"""The foreign environments that an admin has added: a Redis hash from name to `Registration`. A released format."""

import contextlib
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from envhost import wire
from envhost_backends.proxy import PREFIX
from envhost_store.journal import Journal
from envhost_store.journal.transactions import Transaction
from envhost_store.records import FORMAT

_KEY = f"{PREFIX}registry"

Determinism = Literal["unknown", "same", "different"]
_Text = Annotated[str, Meta(max_length=20_000)]
_Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=128)]


class Source(Struct, forbid_unknown_fields=True, kw_only=True, frozen=True):
    """An OpenEnv server, by `url` or by `image`. `port`, `containers`, `memory_mb` and `variables` are an image's."""

    url: Annotated[str, Meta(max_length=2000)] | None = None
    image: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$", max_length=500)] | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    containers: Annotated[int, Meta(ge=1, le=256)] = 8
    memory_mb: Annotated[int, Meta(ge=64, le=1 << 20)] = 1024
    variables: Annotated[dict[_Variable, _Text], Meta(max_length=64)] = {}
    deterministic: bool | None = None
    ignore: Annotated[list[_Text], Meta(max_length=64)] = []
    rubric: _Text = ""


class Registration(Struct, kw_only=True, frozen=True):
    """`token` is new each time that a name is added. `description` is None until the server has answered."""

    format: int = FORMAT
    name: str
    token: str
    source: Source
    description: dict[str, Any] | None = None
    readme: str | None = None
    image_id: str | None = None
    slots_each: int = msgspec.field(default=1, name="seats_each")
    """How many sessions one container takes."""
    found: Determinism = "unknown"
    """Whether replays have matched the stored episodes so far."""

    @property
    def replays(self) -> Determinism:
        declared = self.source.deterministic
        return self.found if declared is None else "same" if declared else "different"

    def slots(self) -> dict[str, str]:
        """The lease of each of an image's slots, and the name of the container that it is in."""
        count = self.source.containers * self.slots_each
        return {f"seat:{self.token}:{slot}": f"{self.token}-{slot // self.slots_each}" for slot in range(count)}


_decode = msgspec.json.Decoder(Registration).decode


class Registry:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def all(self) -> dict[str, Registration]:
        """Every registration, except those that a newer envhost wrote in a format that this one cannot read."""
        found = []
        for stored in await self._journal.ask(_KEY, "HVALS"):
            with contextlib.suppress(msgspec.ValidationError):
                found.append(_decode(stored))
        return {each.name: each for each in found if each.format == FORMAT}

    async def put(self, registration: Registration) -> bool:
        """Store a registration. Return False if another one that is complete already has the name."""
        while True:
            stored = await self._journal.ask(_KEY, "HGET", registration.name)
            if stored and (old := _decode(stored)).description and old.token != registration.token:
                return False
            if await self._swap(registration.name, stored, registration):
                return True

    async def change(self, registration: Registration, **fields: Any) -> bool:
        """Update a registration's fields. Return False if it has been removed."""
        while stored := await self._stored(registration):
            if await self._swap(registration.name, stored, msgspec.structs.replace(_decode(stored), **fields)):
                return True
        return False

    async def learn(self, registration: Registration, found: Determinism) -> None:
        """Record the result of a replay. Once a replay has differed, later ones that match do not change the record."""
        while (stored := await self._stored(registration)) and _decode(stored).found not in (found, "different"):
            await self._swap(registration.name, stored, msgspec.structs.replace(_decode(stored), found=found))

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
