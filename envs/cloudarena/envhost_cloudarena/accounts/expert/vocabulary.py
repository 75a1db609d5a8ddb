"""The words and machine families of `expert` accounts. `test` shares none with `train` and `validation`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Vocabulary:
    """An account uses the c, m and r families of one of the `generations`, and one of the `database_generations`."""

    teams: tuple[str, ...]
    roles: tuple[str, ...]
    outside_users: tuple[str, ...]
    tags: dict[str, tuple[str, ...]]
    generations: tuple[str, ...]
    database_generations: tuple[str, ...]


STANDARD = Vocabulary(
    teams=("billing", "search", "orders", "ledger", "media", "auth", "catalog", "reports", "mail", "risk", "geo"),
    roles=("api", "app", "worker", "store", "sync", "etl", "edge", "jobs", "core", "main", "legacy", "batch"),
    outside_users=("payroll", "auditor", "helpdesk", "warehouse", "reseller", "newsletter"),
    tags={"env": ("prod", "staging", "dev"), "status": ("critical", "deprecated", "active")},
    generations=("6i", "6a", "6g"),
    database_generations=("5", "6g"),
)
HELD_OUT = Vocabulary(
    teams=("claims", "freight", "tickets", "loyalty", "fraud", "maps", "quotes", "rota", "chat", "stock", "ads"),
    roles=("portal", "queue", "index", "relay", "cache", "render", "ingest", "hub", "old", "pilot", "cron", "feed"),
    outside_users=("regulator", "courier", "bank", "franchise", "insurer", "kiosk"),
    tags={"stage": ("live", "uat", "sandbox"), "lifecycle": ("keep", "sunset", "frozen")},
    generations=("7i", "7a", "7g", "8g"),
    database_generations=("6i", "7g", "7i"),
)
