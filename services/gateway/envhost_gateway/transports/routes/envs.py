"""`/v1/envs`: what is hosted, and observations in the forms that models, learners and the dashboard read."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Raw

from envhost import parsing, wire
from envhost_backends.interface import Backend
from envhost_gateway import limits
from envhost_gateway.episodes import messages
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import caller_of, gateway_of, read_body, reply
from envhost_store.graders import graders_of

router = APIRouter(prefix="/v1", tags=["environments"])


class Render(msgspec.Struct, forbid_unknown_fields=True):
    observations: Annotated[list[Raw], Meta(max_length=limits.BATCH_OPS)]
    form: Literal["text", "features", "view"] = "text"
    version: messages.Name | None = None


@router.get("/envs", **documented())
async def list_envs(request: Request) -> Response:
    """Every environment, at the version that new episodes get."""
    backends, judge_model = gateway_of(request).backends, gateway_of(request).settings.judge_model
    return reply({"envs": [_entry(backends.versions(name), judge_model) for name in backends.names()]})


def _entry(backends: list[Backend], judge_model: str) -> dict[str, Any]:
    newest = backends[-1]
    description = newest.description.model_copy(update={"graders": graders_of(newest.description, judge_model)})
    return description.model_dump(mode="json") | {
        "status": "up" if newest.replicas else "down",
        "replicas": newest.replicas,
        "versions": {backend.description.version: backend.replicas for backend in backends},
    }


@router.post("/envs/{name}/render", **documented(Render))
async def render(request: Request, name: str) -> Response:
    """Observations as text, as feature vectors, or as the dashboard's widgets."""
    core, body = gateway_of(request).core, await read_body(request, Render)
    checked = (parsing.read_object(each, "observations", wire.MAX_OUTCOME_BYTES) for each in body.observations)
    rendering = wire.RenderRequest(body.form, [Raw(wire.encode(each)) for each in checked])
    backend = await core.backends.find(name, body.version)
    return reply({"rendered": await core.counted(backend.ask(rendering, caller_of(request).owner))})
