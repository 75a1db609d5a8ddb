"""The requests that a backend takes, and the answers that it gives. Internal to envhost.

They are sent to replicas as JSON, inside the frames of `envhost.protocol`. Released replicas read and write them, so
their tags and the order of their fields must not change. States, actions and observations are `Raw`: they are checked
to be JSON, and otherwise passed on as bytes.
"""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

MAX_DATA_BYTES = 32 << 20
MAX_STATE_BYTES = 4 << 20
MAX_CAUSE_CHARS = 500
MAX_OUTCOME_BYTES = 8 << 20
MAX_TRACEBACK_CHARS = 16_000
_MAX_INLINE_SPEC_BYTES = 256

Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
"""The name of a blob, such as a snapshot."""

EMPTY = Raw(b"{}")
encode = msgspec.json.Encoder().encode


class _Message(Struct, array_like=True, gc=False):
    pass


class Spec(Struct, array_like=True):
    """All that decides a scenario."""

    task: str | None
    split: Literal["train", "validation", "test"]
    seed: int
    options: Raw


class Row(Struct, frozen=True, gc=False):
    """An episode's row: its index in the split, the digest of the whole data set, and its columns as an object."""

    index: int
    data_digest: str
    values: Raw


class RowSpec(Spec):
    """The `Spec` of a task with a data set. Other tasks' specs have no fifth item, so their keys are as released."""

    row: Row | None = None


def scenario_key(spec: bytes) -> bytes:
    """The name of a scenario in a request: the encoded `Spec` if it is short, and otherwise its digest."""
    return spec if len(spec) <= _MAX_INLINE_SPEC_BYTES else encode(hashlib.sha256(spec).hexdigest())


class ResetRequest(_Message, tag="reset"):
    """Answered by `ResetResult`. A replay gives its episode's `row`, since the data set may have changed."""

    spec: Spec
    row: Row | None = None


class StepRequest(_Message, tag="step"):
    """Answered by `Turn`. `number` is the one that the step will have."""

    scenario_key: Raw
    state: Raw
    action: Raw
    number: int


class ProgressRequest(_Message, tag="progress"):
    """Answered by `Data`: the environment's fields of OpenEnv's state."""

    scenario_key: Raw
    state: Raw


class ForfeitRequest(_Message, tag="forfeit"):
    """Answered by `Data`: a number. Only a replica whose description `has_abandonment_reward` is sure to know it."""

    scenario_key: Raw
    state: Raw


class GradeRequest(_Message, tag="grade"):
    """Answered by `Data`: `{value, details}`, or by a `Failure` with the code `grading_failed`."""

    scenario_key: Raw
    grader: str
    state: Raw
    actions: list[Raw]


class RenderRequest(_Message, tag="render"):
    """Answered by `Data`: a list with each observation in that form."""

    form: Literal["text", "features", "view"]
    observations: list[Raw]
    previous: list[Raw] = []
    """If any, the observation before each, or null. Released replicas skip this field, and give the whole text."""


class AuditRequest(_Message, tag="audit"):
    """Answered by `Data`."""

    report: Literal["ping", "readme", "debug", "diagnostics", "validate-graders"]


class CallRecord(Struct, gc=False):
    """A call that a step made through its `Context`. `digest` is that of its request, which is not kept."""

    kind: str
    name: str
    digest: str
    occurrence: int
    result: Raw
    duration_s: float
    input_tokens: int | None = None
    output_tokens: int | None = None


class Turn(_Message, tag="turn"):
    """A state and its outcome. The journal stores this as it is, so a change here is a new journal format."""

    state: Raw
    observation: Raw
    reward: float | None = None
    done: bool = False
    truncated: bool = False
    score: float | None = None
    success: bool | None = None
    metadata: Raw = EMPTY
    calls: tuple[CallRecord, ...] = ()
    """Format 1 has neither this field nor the next, and its readers skip them."""
    snapshot: Digest | None = None
    """That of the episode's files, if it has any. A replica gives None for a step that did not use `ctx.shell`."""


class ResetResult(_Message, tag="began"):
    """The task that a reset plays, its step 0, and its row if the task has a data set."""

    task: str | None
    turn: Turn
    row: Row | None = None


class Data(_Message, tag="data"):
    """Any JSON."""

    value: Raw


class Failure(_Message, tag="failure"):
    """A request that gave no result. `code` is one of the API's, or `grading_failed`."""

    code: str
    message: str
    traceback: str = ""
    """Where the environment raised, if it did. Only an admin may see it."""


class UnknownScenario(_Message, tag="miss"):
    """The scenario's key is a digest that this process does not know. The caller must send the whole `Spec`."""


class Declined(_Message, tag="declined"):
    """The replica is stopping and did not begin the request, so another replica may run it."""


ScenarioRequest = StepRequest | ProgressRequest | ForfeitRequest | GradeRequest
Request = ScenarioRequest | ResetRequest | RenderRequest | AuditRequest
Answer = Turn | ResetResult | Data | Failure | UnknownScenario | Declined

decode_request = msgspec.json.Decoder(Request).decode
decode_answer = msgspec.json.Decoder(Answer).decode
