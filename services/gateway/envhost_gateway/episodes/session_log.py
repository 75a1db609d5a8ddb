"""Logs events in the life of a session. A log line includes the session's id, but no action or observation."""

import logging

from envhost.errors import EnvhostError
from envhost_gateway.episodes.types import SessionRef
from envhost_store.records import Header

log = logging.getLogger(__name__)


def event(what: str, header: Header) -> None:
    if log.isEnabledFor(logging.INFO):
        ids = {"session_id": header.session_id, "episode_id": header.episode_id, "owner": header.owner}
        log.info(what, extra={**ids, "env": header.env})


def failure(operation: str, ref: SessionRef, env: str, error: EnvhostError) -> None:
    """Log a failed operation. A fault of the service or the environment is a warning, and a bad request is not."""
    level, verb = (logging.WARNING, "failed") if error.status >= 500 else (logging.INFO, "was refused")
    if log.isEnabledFor(level):
        fields = {"session_id": ref.session_id[:128], "owner": ref.caller.owner, "env": env, "code": error.code}
        log.log(level, "a %s %s", operation, verb, extra={**fields, "reason": error.message[:1000]})
