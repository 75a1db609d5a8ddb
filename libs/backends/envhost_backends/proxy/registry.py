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

Replays = Literal["unknown", "same", "different"]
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
    seats_each: int = 1
    """How many sessions one container takes."""
    found: Replays = "unknown"
    """What replays have shown so far."""

    @property
    def replays(self) -> Replays:
        told = self.source.deterministic
        return self.found if told is None else "same" if told else "different"

    def seats(self) -> dict[str, str]:
        """The lease of each of an image's seats, and the name of the container that it is in."""
        count = self.source.containers * self.seats_each
        return {f"seat:{self.token}:{seat}": f"{self.token}-{seat // self.seats_each}" for seat in range(count)}


_decode = msgspec.json.Decoder(Registration).decode


class Registry:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def all(self) -> dict[str, Registration]:
        """Those that a newer envhost wrote, and this one cannot read, are left out."""
        found = []
        for stored in await self._journal.ask(_KEY, "HVALS"):
            with contextlib.suppress(msgspec.ValidationError):
                found.append(_decode(stored))
        return {each.name: each for each in found if each.format == FORMAT}

    async def put(self, registration: Registration) -> bool:
        """Store it, unless the name is another registration's that is complete."""
        while True:
            stored = await self._journal.ask(_KEY, "HGET", registration.name)
            if stored and (old := _decode(stored)).description and old.token != registration.token:
                return False
            if await self._swap(registration.name, stored, registration):
                return True

    async def change(self, registration: Registration, **fields: Any) -> bool:
        """False if it has been removed."""
        while stored := await self._stored(registration):
            if await self._swap(registration.name, stored, msgspec.structs.replace(_decode(stored), **fields)):
                return True
        return False

    async def learn(self, registration: Registration, found: Replays) -> None:
        """One replay that differs outweighs any number that did not."""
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
