"""The format of `options.fleet`, a user's own account."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import (
    Discriminator,
    Field,
    ModelWrapValidatorHandler,
    Tag,
    ValidationError,
    field_validator,
    model_validator,
)

from envhost import Model
from envhost_cloudarena.world.account import Kind, Reservation

MAX_RESOURCES = 500
MAX_RESERVATIONS = 100
MAX_PRICES = 500
MAX_USERS = 50

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^\S(.*\S)?$")]


def _form(series: Any) -> str:
    return "pairs" if isinstance(series, list | tuple) and series and isinstance(series[0], list | tuple) else "values"


Series = Annotated[
    Annotated[list[float | None], Tag("values")] | Annotated[list[tuple[datetime, float | None]], Tag("pairs")],
    Discriminator(_form),
]


class _Input(Model):
    """An optional field that is null has its default, as if it had been left out."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {name: value for name, value in data.items() if value is not None or name not in optional}


class FleetUsage(_Input):
    """Each series is evenly spaced values, oldest first, or [timestamp, value] pairs. null is a gap."""

    interval_minutes: float = Field(default=5, ge=1 / 60, le=1440, description="Between values with no timestamps.")
    cpu: Series | None = Field(default=None, description="Percent.")
    memory: Series | None = Field(default=None, description="Percent.")
    activity: Series | None = Field(default=None, description="Network bytes, connections, IOPS or requests, by kind.")


class FleetResource(_Input):
    """One of the user's resources."""

    id: Name
    kind: Kind
    name: str = Field(default="", max_length=200)
    type: Name | None = None
    engine: Name | None = None
    multi_az: bool = False
    size_gb: float = Field(default=0, ge=0, le=1e6)
    iops: int | None = Field(default=None, ge=0, le=1_000_000)
    attached_to: Name | None = None
    replica_of: Name | None = None
    standby_for: Name | None = None
    autoscaling_group: Name | None = None
    chain: Name | None = None
    shared_gb: float = Field(default=0, ge=0)
    age_days: int = Field(default=0, ge=0, le=100_000)
    tags: dict[Name, Annotated[str, Field(max_length=256)]] = Field(default={}, max_length=50)
    used_by: list[Name] = Field(default=[], max_length=MAX_USERS)
    holds_data: bool = False
    usage: FleetUsage = FleetUsage()

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_resource(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(data)
        except ValidationError as error:
            if not isinstance(data, dict) or "id" not in data:
                raise
            first = error.errors()[0]
            raise ValueError(f"resource {data['id']!r}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


class FleetReservation(_Input, Reservation):
    """`count` machines of one type that are paid for at `usd_per_hour` each, whether they run or not."""


class Price(_Input):
    """Your own on-demand price for a type. One that is not known needs its shape too."""

    type: Name = Field(max_length=50)
    engine: Name | None = None
    usd_per_hour: float = Field(gt=0, le=10_000, description="For one availability zone.")
    vcpus: int | None = Field(default=None, ge=1, le=10_000)
    memory_gib: float | None = Field(default=None, ge=0.1, le=1e6)
    architecture: Name | None = Field(default=None, description="amd64 or arm64. A resize keeps it.")

    @field_validator("type")
    @classmethod
    def _lower_case(cls, type: str) -> str:
        if type != type.lower():
            raise ValueError(f"write {type!r} in lower case, as AWS does")
        return type

    @field_validator("architecture")
    @classmethod
    def _usual_name(cls, architecture: str) -> str:
        return {"x86_64": "amd64", "aarch64": "arm64"}.get(architecture.lower(), architecture.lower())

    @model_validator(mode="after")
    def _database_has_engine(self) -> Self:
        if self.type.startswith("db.") and self.engine is None:
            raise ValueError(f"the price of {self.type!r} needs its engine, such as mysql or postgres")
        return self


class Fleet(_Input):
    """An account. A dependency [a, b] says that a relies on b."""

    resources: list[FleetResource] = Field(min_length=1, max_length=MAX_RESOURCES)
    dependencies: list[tuple[Name, Name]] = Field(default=[], max_length=20 * MAX_RESOURCES)
    reservations: list[FleetReservation] = Field(default=[], max_length=MAX_RESERVATIONS)
    prices: list[Price] = Field(default=[], max_length=MAX_PRICES)


_EXAMPLE = {
    "resources": [
        {"id": "web", "kind": "instance", "type": "m5.2xlarge", "usage": {"cpu": [21, 25, 18], "memory": [30, 31, 29]}},
        {
            "id": "orders",
            "kind": "database",
            "type": "db.r5.large",
            "engine": "postgres",
            "size_gb": 200,
            "holds_data": True,
            "usage": {"cpu": [62, 71, 66], "memory": [80, 80, 81]},
        },
        {"id": "scratch", "kind": "volume", "type": "gp2", "size_gb": 500},
    ],
    "dependencies": [["web", "orders"]],
}


class Options(_Input):
    """What a reset may ask for."""

    fleet: Fleet | None = Field(
        default=None,
        description="Your own account, in place of a generated one: resources, usage, and what relies on what.",
        examples=[_EXAMPLE],
    )
