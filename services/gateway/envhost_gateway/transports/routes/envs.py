"""`/v1/envs`: what is hosted, and observations in the forms that models, learners and the dashboard read."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Raw

from envhost import wire
from envhost_backends.replicas.pool import Pool
from envhost_gateway import limits
from envhost_gateway.episodes import messages
from envhost_gateway.episodes.sessions import data_of
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import gateway_of, read_body, reply
from envhost_store.graders import graders_of

router = APIRouter(prefix="/v1", tags=["environments"])


class Render(msgspec.Struct, forbid_unknown_fields=True):
    observations: Annotated[list[Raw], Meta(max_length=limits.BATCH_OPS)]
    form: Literal["text", "features", "view"] = "text"
    version: messages.Name | None = None


_renders = msgspec.json.Decoder(Render)


@router.get("/envs", **documented())
async def list_envs(request: Request) -> Response:
    """Every environment, at the version that new episodes get."""
    fleet, judge_model = gateway_of(request).fleet, gateway_of(request).settings.judge_model
    return reply({"envs": [_entry(fleet.versions(name), judge_model) for name in fleet.names()]})


def _entry(pools: list[Pool], judge_model: str) -> dict[str, Any]:
    newest = pools[-1]
    description = newest.description.model_copy(update={"graders": graders_of(newest.description, judge_model)})
    return description.model_dump(mode="json") | {
        "status": "up" if newest.links else "down",
        "replicas": len(newest.links),
        "versions": {pool.description.version: len(pool.links) for pool in pools},
    }


@router.post("/envs/{name}/render", **documented(Render))
async def render(request: Request, name: str) -> Response:
    """Observations as text, as feature vectors, or as the dashboard's widgets."""
    core, body = gateway_of(request).core, await read_body(request, _renders)
    checked = (messages.read_object(each, "observations", wire.MAX_OUTCOME_BYTES) for each in body.observations)
    rendering = wire.Render(body.form, [Raw(wire.encode(each)) for each in checked])
    pool = await core.fleet.pool(name, body.version)
    return reply({"rendered": data_of(await core.counted(pool.ask(rendering)))})
