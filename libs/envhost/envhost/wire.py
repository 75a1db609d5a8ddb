"""The requests that a backend accepts, and its responses. Internal to envhost.

They are sent to replicas as JSON, inside the frames of `envhost.protocol`. Released replicas read and write these
messages, so their tags and the order of their fields must not change. States, actions and observations are `Raw`: they
are checked to be valid JSON, and are otherwise passed through as bytes.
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
"""The SHA-256 digest that identifies a blob, such as a snapshot."""

EMPTY = Raw(b"{}")
encode = msgspec.json.Encoder().encode


class _Message(Struct, array_like=True, gc=False):
    pass


class Spec(Struct, array_like=True):
    """The inputs that determine a scenario."""

    task: str | None
    split: Literal["train", "validation", "test"]
    seed: int
    options: Raw


class Row(Struct, frozen=True, gc=False):
    """An episode's data set row: its index in the split, the digest of the data set, and its values as an object."""

    index: int
    data_digest: str
    values: Raw


class RowSpec(Spec):
    """The `Spec` of a task with a data set. It is a separate class so that other tasks keep their released keys."""

    row: Row | None = None


def scenario_key(spec: bytes) -> bytes:
    """Return the key that identifies a scenario: the encoded `Spec` if it is short, and otherwise its digest."""
    return spec if len(spec) <= _MAX_INLINE_SPEC_BYTES else encode(hashlib.sha256(spec).hexdigest())


class ResetRequest(_Message, tag="reset"):
    """The response is a `ResetResult`. A replay passes its episode's `row`, because the data set may have changed."""

    spec: Spec
    row: Row | None = None


class StepRequest(_Message, tag="step"):
    """The response is a `Turn`. `number` is the number of the new step."""

    scenario_key: Raw
    state: Raw
    action: Raw
    number: int


class ProgressRequest(_Message, tag="progress"):
    """The response is `Data` with the environment's own fields of OpenEnv's state."""

    scenario_key: Raw
    state: Raw


class ForfeitRequest(_Message, tag="forfeit"):
    """The response is `Data` with a number. A replica without `has_abandonment_reward` may not support this request."""

    scenario_key: Raw
    state: Raw


class GradeRequest(_Message, tag="grade"):
    """The response is `Data` with `{value, details}`, or a `Failure` with the code `grading_failed`."""

    scenario_key: Raw
    grader: str
    state: Raw
    actions: list[Raw]


class RenderRequest(_Message, tag="render"):
    """The response is `Data` with a list that contains each observation in the requested form."""

    form: Literal["text", "features", "view"]
    observations: list[Raw]
    previous: list[Raw] = []
    """Optionally, the previous observation or null for each one. Released replicas ignore it and return full text."""


class AuditRequest(_Message, tag="audit"):
    """The response is `Data` with the requested report."""

    report: Literal["ping", "readme", "debug", "diagnostics", "validate-graders"]


class CallRecord(Struct, gc=False):
    """A call that a step made through its `Context`. The request itself is not stored, only its `digest`."""

    kind: str
    name: str
    digest: str
    occurrence: int
    result: Raw
    duration_s: float
    input_tokens: int | None = None
    output_tokens: int | None = None


class Turn(_Message, tag="turn"):
    """A state and its outcome. The journal stores this struct unchanged, so changing it changes the journal format."""

    state: Raw
    observation: Raw
    reward: float | None = None
    done: bool = False
    truncated: bool = False
    score: float | None = None
    success: bool | None = None
    metadata: Raw = EMPTY
    calls: tuple[CallRecord, ...] = ()
    """Journal format 1 has neither `calls` nor `snapshot`, and its readers skip both fields."""
    snapshot: Digest | None = None
    """The snapshot of the episode's files, if any. A replica returns None if the step did not use `ctx.shell`."""


class ResetResult(_Message, tag="began"):
    """The task that a reset chose, the episode's step 0, and its row if the task has a data set."""

    task: str | None
    turn: Turn
    row: Row | None = None


class Data(_Message, tag="data"):
    """A response that contains any JSON value."""

    value: Raw


class Failure(_Message, tag="failure"):
    """The response to a request that failed. `code` is one of the API's error codes, or `grading_failed`."""

    code: str
    message: str
    traceback: str = ""
    """The traceback, if the environment raised an exception. Only an admin may see it."""


class UnknownScenario(_Message, tag="miss"):
    """The scenario key is a digest that this process has not cached. The caller must resend with the full `Spec`."""


class Declined(_Message, tag="declined"):
    """The replica is shutting down and did not start the request, so the caller may send it to another replica."""


ScenarioRequest = StepRequest | ProgressRequest | ForfeitRequest | GradeRequest
Request = ScenarioRequest | ResetRequest | RenderRequest | AuditRequest
Answer = Turn | ResetResult | Data | Failure | UnknownScenario | Declined

decode_request = msgspec.json.Decoder(Request).decode
decode_answer = msgspec.json.Decoder(Answer).decode
