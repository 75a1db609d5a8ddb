"""Makes a task's row and its snapshots, once its images are in the blob store."""

import posixpath
import shlex
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from envhost.harbor.rows import TESTS, VERIFIER_LOGS, HarborTask, Stage
from envhost.shell.messages import MAX_PATHS
from envhost_cli.harbor.engine import Image
from envhost_cli.harbor.errors import Skipped
from envhost_cli.harbor.layers import LOGS, Files, files_in, write_layer
from envhost_cli.harbor.tasks import ImageSource, StageSource, TaskSource
from envhost_store.blobs import BlobStore
from envhost_store.blobs.snapshots import Snapshot, save_snapshot

_ARTIFACTS = "/logs/artifacts"


class RowMaker:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def make(self, task: TaskSource, image_of: Callable[[ImageSource], Image]) -> HarborTask:
        """Raises `Skipped`, or `OSError`."""

        def snapshot_of(source: ImageSource, user: str | int | None) -> Snapshot:
            image = image_of(source)
            if (name := str(image.user if user is None else user).partition(":")[0]) not in ("", "root", "0"):
                raise Skipped(f"it needs the user {name}, and a sandbox has only root")
            layers, variables = (*image.layers, self._logs_layer), image.variables | source.settings.env
            return Snapshot(image=layers, directory=image.directory, variables=variables)

        stages = []
        for each in task.stages:
            start = snapshot_of(task.image, each.agent_user)
            verifier = snapshot_of(each.verifier_image or task.image, each.verifier.user)
            stages.append(self._stage(task.folder, each, start, verifier))
        kept = [digest for stage in stages for digest in (stage.tests, stage.files) if digest]
        return HarborTask(
            name=task.folder.name,
            difficulty=str(task.config.metadata.get("difficulty", ""))[:100],
            image=save_snapshot(self._blobs, replace(start, keeps=tuple(dict.fromkeys(kept)))),
            stages=stages,
            strategy=task.config.multi_step_reward_strategy,
        )

    def _stage(self, task: Path, source: StageSource, start: Snapshot, verifier: Snapshot) -> Stage:
        tests = {"tests": None, **files_in(task, source.tests, TESTS)} if source.tests else {}
        if tests and not tests.get("tests/test.sh"):
            raise Skipped("a .harborignore leaves out its test.sh")
        added = files_in(task, [source.workdir], start.directory) if source.workdir else {}
        # Copying a whole folder would remove the agent's files in it, so only files are copied.
        paths = [f"/{name}" for name, file in added.items() if file]
        if len(paths) > MAX_PATHS:
            raise Skipped(f"a step's workdir has more than {MAX_PATHS:,} files")
        has_setup = posixpath.join(start.directory, "setup.sh") in paths
        artifacts = [posixpath.normpath(posixpath.join(start.directory, each)) for each in source.artifacts]
        return Stage(
            instruction=source.instruction,
            agent_timeout_s=source.agent_timeout_s,
            files=self._save_with(start, added) if paths else None,
            file_paths=paths,
            setup=f"(cd {shlex.quote(start.directory)} && bash setup.sh)" if has_setup else "",
            tests=self._save_with(verifier, tests),
            artifacts=list(dict.fromkeys([_ARTIFACTS, *artifacts])) if source.verifier_image else None,
            verifier_variables=source.verifier.env,
            verifier_timeout_s=source.verifier.timeout_sec,
            min_reward=source.min_reward,
        )

    @cached_property
    def _logs_layer(self) -> str:
        return self._put_layer(LOGS, emptied=VERIFIER_LOGS.lstrip("/"))

    def _save_with(self, snapshot: Snapshot, files: Files) -> str:
        return save_snapshot(self._blobs, replace(snapshot, image=(*(snapshot.image or ()), self._put_layer(files))))

    def _put_layer(self, files: Files, emptied: str = "") -> str:
        with tempfile.TemporaryFile() as layer:
            write_layer(layer, files, emptied)
            return self._blobs.put_file(layer)
