"""`/v1/envs`: lists the hosted environments, and renders observations as text, features or dashboard views."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Path, Request, Response
from msgspec import Meta, Raw

from envhost import parsing, wire
from envhost_backends.interface import Backend
from envhost_gateway import limits
from envhost_gateway.episodes import messages
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import caller_of, gateway_of, read_body, reply
from envhost_store.graders import graders_of
from envhost_store.records import NULL

router = APIRouter(prefix="/v1", tags=["environments"])


class Render(msgspec.Struct, forbid_unknown_fields=True):
    observations: Annotated[list[Raw], Meta(max_length=limits.BATCH_OPS, description="The observations to render.")]
    form: Annotated[
        Literal["text", "features", "view"],
        Meta(
            description="`text` for a language model, `features` for numeric vectors, or `view` for the dashboard's "
            "widgets."
        ),
    ] = "text"
    version: Annotated[
        messages.Name | None, Meta(description="The version of the environment to use. The default is the newest.")
    ] = None
    previous: Annotated[
        list[Raw] | None,
        Meta(
            description="For each observation, the one before it, or null. The text may then omit what has not "
            "changed. This field requires the form `text`."
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.previous is not None and (self.form != "text" or len(self.previous) != len(self.observations)):
            raise ValueError("previous requires the form text, and one entry (or null) for each observation")


@router.get("/envs", **documented())
async def list_envs(request: Request) -> Response:
    """List the environments.

    Returns `{envs}`. Each entry describes the version that new episodes use: its tasks, instructions, schemas, tools,
    graders, replicas and warnings.
    """
    backends, judge_model = gateway_of(request).backends, gateway_of(request).settings.judge_model
    return reply({"envs": [_entry(backends.versions(name), judge_model) for name in backends.names()]})


def _entry(backends: list[Backend], judge_model: str) -> dict[str, Any]:
    newest = backends[-1]
    description = newest.description.model_copy(update={"graders": graders_of(newest.description, judge_model)})
    return description.model_dump(mode="json") | {
        "has_forfeit_causes": True,
        "status": "up" if newest.replicas else "down",
        "replicas": newest.replicas,
        "versions": {backend.description.version: backend.replicas for backend in backends},
    }


@router.post("/envs/{name}/render", **documented(Render))
async def render(request: Request, name: Annotated[str, Path(description="The name of the environment.")]) -> Response:
    """Render observations.

    Returns `{rendered}`, which has one entry for each observation, in the form that you request.
    """
    core, body = gateway_of(request).core, await read_body(request, Render)
    previous = [each if each == NULL else _checked(each, "previous") for each in body.previous or ()]
    rendering = wire.RenderRequest(body.form, [_checked(each, "observations") for each in body.observations], previous)
    backend = await core.backends.find(name, body.version)
    return reply({"rendered": await core.counted(backend.ask(rendering, caller_of(request).owner))})


def _checked(observation: Raw, field: str) -> Raw:
    return Raw(wire.encode(parsing.read_object(observation, field, wire.MAX_OUTCOME_BYTES)))
