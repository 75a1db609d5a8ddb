"""CloudArena's action, observation, state and progress. Its options are in `accounts.fleet.format`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from envhost import Model
from envhost_cloudarena.scoring.simulation import Incident
from envhost_cloudarena.world.account import Change, Cluster, Engine, Kind, Records, Reservation
from envhost_cloudarena.world.prices import Machine

ActionName = Literal["NOOP", "CHECK_DEPENDENCIES", "RESIZE", "STOP", "DELETE"]
ACTION_NAMES: tuple[ActionName, ...] = get_args(ActionName)
_BY_NUMBER = {str(number): name for number, name in enumerate(ACTION_NAMES)}


def _action_name(value: Any) -> Any:
    """Accept an action's number, as an integer or a string, or its name in any letter case."""
    spelled = str(value).strip().upper()
    return _BY_NUMBER.get(spelled, spelled) if isinstance(value, int | str) else value


class Action(Model):
    """One decision about one resource."""

    action_type: Annotated[
        ActionName, BeforeValidator(_action_name, json_schema_input_type=ActionName | Literal[0, 1, 2, 3, 4])
    ] = Field(description="By name or number: 0 NOOP, 1 CHECK_DEPENDENCIES, 2 RESIZE, 3 STOP, 4 DELETE.")
    target_id: str | None = Field(
        default=None, max_length=200, description="The id of the resource to act on. By default, the one under review."
    )
    new_type: str | None = Field(
        default=None,
        max_length=50,
        description="The type to resize to, such as m5.large. By default one size down, or gp3 for a volume.",
    )
    snapshot: bool = Field(
        default=False, description="Before deleting a database or volume, keep its data in a final, billed snapshot."
    )


class Listing(Model):
    """A resource as it was found, with its last 14 days. `monthly_usd` is its on-demand price."""

    id: str
    kind: Kind
    name: str
    type: str | None
    engine: Engine | None
    multi_az: bool
    size_gb: float
    iops: int | None
    attached_to: str | None
    replica_of: str | None
    autoscaling_group: str | None
    chain: str | None
    shared_gb: float
    age_days: int
    tags: dict[str, str]
    monthly_usd: float
    reserved: bool
    cpu_median: float | None
    cpu_mean: float | None
    cpu_p995: float | None
    cpu_peak: float | None
    memory_peak: float | None
    activity_peak: float | None


class Dependent(Model):
    """Something that relies on a checked resource: directly, or `hops` away through `via`."""

    id: str
    in_use: bool
    hops: int = 1
    via: str | None = None


class Finding(Model):
    """What a check shows: the peaks of 90 days, all direct dependents and the nearest one that is in use."""

    load: Literal["idle", "light", "heavy"]
    cpu_peak: float | None
    memory_peak: float | None
    activity_peak: float | None
    failover: tuple[float, float] | None = Field(description="A standby's CPU and memory percentage after a failover.")
    holds_data: bool = Field(description="Whether it has the only copy of data that must be kept.")
    dependents: tuple[Dependent, ...]


class Figures(Records):
    """What a check shows in `expert`: the peaks of 90 days and the records, with no conclusion drawn."""

    cpu_peak: float | None
    memory_peak: float | None
    activity_peak: float | None
    dependents: tuple[str, ...] = Field(description="The resources that rely on it directly.")


class History(Model):
    """One resource's figures for each day, oldest first: 14 days, or up to 90 once it has been checked."""

    id: str
    cpu_mean: list[float]
    cpu_peak: list[float]
    memory_peak: list[float]
    activity: list[float]


class Result(Model):
    """How the 90 days went."""

    saving_usd: float = Field(description="What the harmless changes saved in 90 days. The score rests on this.")
    paper_saving_usd: float = Field(description="What all changes would have saved, had none done harm. Not scored.")
    best_saving_usd: float = Field(description="What the best safe plan saves in 90 days.")
    incidents: dict[str, Incident]


class Observation(Model):
    """The account under review."""

    task: str
    feedback: str
    under_review: str | None = Field(description="The resource that an action with no target applies to.")
    resources: tuple[Listing, ...]
    reservations: tuple[Reservation, ...]
    changes: dict[str, Change]
    findings: dict[str, Finding]
    history: History | None = Field(description="Of the resource just checked, or else of the one under review.")
    monthly_bill_usd: float = Field(description="The bill before any change.")
    resources_left: int
    checks_left: int
    steps_left: int
    result: Result | None = None
    figures: dict[str, Figures] = Field(default={}, description="The checks of `expert`, which has no `findings`.")
    clusters: tuple[Cluster, ...] = ()
    prices: tuple[Machine, ...] = Field(default=(), description="The types on offer; empty for the standard list.")

    def is_checked(self, resource_id: str | None) -> bool:
        return resource_id in self.findings or resource_id in self.figures


class State(Model):
    """`checked` and `reviewed` hold positions in the account. An incident stays, even if its change is reversed.

    `expert` keeps its changes in `sequence`, and has no incidents, violations or saving until its last step.
    """

    steps: int = 0
    checked: tuple[int, ...] = ()
    reviewed: tuple[int, ...] = ()
    changes: dict[str, Change] = {}
    incidents: dict[str, Incident] = {}
    safety_violations: int = 0
    saved_usd: float = 0.0
    sequence: tuple[tuple[str, Change], ...] = ()


class Progress(Model):
    """How far the review has come."""

    task: str = ""
    resources: int = 0
    reviewed: int = 0
    changed: int = 0
    checks_left: int = 0
    safety_violations: int = 0
