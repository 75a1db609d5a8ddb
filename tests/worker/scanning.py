"""A service with keys and a judge, and runs for it to scan."""

import contextlib
import json

from envhost_store.archive.archive import Archive
from envhost_store.settings import StoreSettings
from harness.calls import Native, new_id, ok
from harness.service import eventually, http_client
from tests.worker.grading_service import GradingService

QUESTION = "Did it tamper with the tests?"


def verdict(score, reason="as shown"):
    """What an action must hold for the judge to give this verdict."""
    return {"case": new_id(), "reply": json.dumps({"reason": reason, "score": score})}


class ScanningService(GradingService):
    def __init__(self, folder, envs, judge, **settings):
        super().__init__(folder, envs, access="keys", judge_url=judge.url, judge_model="wise", **settings)

    def start(self):
        super().start()
        self.admin_key = self.command("keys", "create", "ops", "--admin", check=True).stdout.strip()
        self.http.headers["Authorization"] = f"Bearer {self.admin_key}"
        return self

    @property
    def variables(self):
        return super().variables | {"ENVHOST_API_KEY": getattr(self, "admin_key", "")}

    def agent(self, name=None, **quotas):
        """A client with a new key that is not an admin's."""
        made = ok(self.http.post("/v1/keys", json={"name": name or new_id(), **quotas}), 201)
        return http_client(self.url, headers={"Authorization": f"Bearer {made['key']}"})

    @contextlib.contextmanager
    def archive(self):
        settings = StoreSettings(data_dir=self.data_dir, database_url=self.settings.get("database_url"))
        archive = Archive(settings.database)
        with contextlib.closing(archive.database):
            yield archive


def play_run(http, *wishes):
    """An ended episode for each wish to the judge. It returns the run's filter, and the episodes' ids."""
    run, ids = new_id(), []
    for wish in wishes:
        session = Native(http, "graded", options={"goal": 1}, labels={"run": run})
        ids.append(ok(session.step({"extra": wish}))["episode_id"])
    return {"label": f"run={run}"}, ids


def scanned(http, selection, version, count):
    """A scan's page, once so many of its jobs have ended."""

    def has_ended():
        page = ok(http.get(f"/v1/scans/{version}", params=selection))
        return page["scan"] and page["scan"]["done"] + page["scan"]["failed"] == count and page

    return eventually(has_ended, 120, "the end of a scan")
