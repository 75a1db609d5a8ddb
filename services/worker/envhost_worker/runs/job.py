"""One attempt at a run job: take its lease, watch the process that plays the run, and record how it ended.

The run has a process of its own, so that its memory is freed afterwards and a crash can be reported.
"""

import contextlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import time

from envhost.errors import EnvhostError
from envhost.wire import encode
from envhost_store.archive.archive import Archive
from envhost_store.archive.entries import Run, RunJob
from envhost_store.journal.layout import LOCAL_OWNER
from envhost_worker.runs.folder import claim_folder
from envhost_worker.runs.player import RunSpec
from envhost_worker.settings import Settings

log = logging.getLogger(__name__)

_POLL_EVERY_S = 1.0
_TIME_TO_STOP_S = 120.0
_STEADY_S = 600.0


def run(run_id: str) -> None:
    """The function that RQ calls."""
    settings = Settings()
    archive = Archive(settings.database)
    with contextlib.closing(archive.database):
        if job := archive.run_jobs.begin(run_id, settings.job_lease_s):
            _Attempt(settings, archive, job).run()


class _Attempt:
    def __init__(self, settings: Settings, archive: Archive, job: RunJob) -> None:
        self._settings = settings
        self._archive = archive
        self._job = job
        self._stop_by: float | None = None

    def run(self) -> None:
        """Run the attempt. The key that owns the run gets a new secret, which is valid only during this attempt."""
        job = self._job
        [record] = self._archive.runs.newest(1, run_id=job.run_id, owner=job.owner)
        key = None if job.owner == LOCAL_OWNER else self._archive.keys.reissue(job.owner)
        ending = self._play(record, key)
        if ending is None:
            return
        status, reason = ending
        if reason:
            log.warning("a run failed", extra={"run_id": job.run_id, "reason": reason})
        while True:
            with contextlib.suppress(EnvhostError):
                self._archive.run_jobs.end(job, status, reason)
                return
            time.sleep(1)

    def _play(self, record: Run, key: str | None) -> tuple[str, str | None] | None:
        """Return the run's status and the reason for any failure, or None if this attempt has lost its lease."""
        try:
            folder = claim_folder(self._settings.data_dir, record, self._job.tries == 1)
        except OSError as error:
            return "failed", f"the worker cannot write to the run's folder: {error}"
        command = [sys.executable, "-P", "-m", "envhost_worker.runs.player", str(os.getpid())]
        with tempfile.NamedTemporaryFile("r") as outcome:
            spec = RunSpec(
                run_id=record.run_id,
                kind=record.kind,
                settings=json.loads(bytes(record.settings)),
                url=self._settings.url or "",
                key=key,
                folder=str(folder),
                outcome=outcome.name,
            )
            with subprocess.Popen(command, stdin=subprocess.PIPE) as player:
                try:
                    is_ours = self._watch(player, spec)
                finally:
                    player.kill()
            if not is_ours:
                return None
            if written := outcome.read():
                status, reason = json.loads(written)
                return status, reason
        if self._stop_by:
            return "stopped", None
        code = player.returncode
        how = f"was killed by signal {-code}, perhaps for lack of memory" if code < 0 else f"exited with status {code}"
        return "failed", f"the run's process {how}; the worker's log may say why"

    def _watch(self, player: subprocess.Popen[bytes], spec: RunSpec) -> bool:
        assert player.stdin
        with contextlib.suppress(BrokenPipeError), player.stdin:
            player.stdin.write(encode(spec))
        lease_s, steady_at = self._settings.job_lease_s, time.monotonic() + _STEADY_S
        while self._stop_by is None or time.monotonic() < self._stop_by:
            with contextlib.suppress(subprocess.TimeoutExpired):
                player.wait(min(_POLL_EVERY_S, lease_s / 5))
                break
            with contextlib.suppress(EnvhostError):
                status = self._archive.run_jobs.renew(self._job, lease_s, time.monotonic() > steady_at)
                if status is None:
                    return False
                if status == "stopping" and self._stop_by is None:
                    self._stop_by = time.monotonic() + _TIME_TO_STOP_S
                    player.terminate()
        return True
