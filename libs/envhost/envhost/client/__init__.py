"""The client of the gateway, blocking (`Client`) and asynchronous (`AsyncClient`), and the records it returns."""

from envhost.client.asynchronous import AsyncClient
from envhost.client.blocking import Batch, Client, Session
from envhost.client.records import (
    Episode,
    EpisodeSummary,
    FailedStep,
    Grade,
    HostedEnvironment,
    Point,
    Result,
    Run,
    SessionSummary,
)
from envhost.client.session import AsyncSession
from envhost.client.tools import CallResult

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "Batch",
    "CallResult",
    "Client",
    "Episode",
    "EpisodeSummary",
    "FailedStep",
    "Grade",
    "HostedEnvironment",
    "Point",
    "Result",
    "Run",
    "Session",
    "SessionSummary",
]
