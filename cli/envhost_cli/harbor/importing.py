"""Imports a folder of tasks: builds the missing images, and writes the environment's folder."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from envhost.harbor.rows import HarborTask
from envhost_cli.errors import CommandError
from envhost_cli.harbor.engine import Build, Engine, Image, plain_name
from envhost_cli.harbor.errors import Skipped
from envhost_cli.harbor.folder import Folder
from envhost_cli.harbor.layers import solution_commands
from envhost_cli.harbor.rows import RowMaker
from envhost_cli.harbor.tasks import TaskSource, read_task
from envhost_store.blobs import BlobStore
from envhost_store.blobs.snapshots import Snapshot, digest_of, save_snapshot

BATCH_IMAGES = 25
BATCH_BYTES = 20 << 30
"""Images are exported from Docker in batches up to these limits, because they share most of their layers."""
_DOWNLOADS = re.compile(rb"(?m)^[^#\n]*\b(curl|wget|uvx|(apt|apt-get|pip3?|npm)( +-\S+)* +install)\b")

Track = Callable[[Sequence[Path], str], Iterable[Path]]
"""Yields the tasks' folders while showing progress. The string names the work, such as `Building`."""


@dataclass
class Report:
    """The result of an import. Except for `unused_bases`, each list contains task names."""

    imported: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    """The tasks of the previous import that the environment no longer has."""
    built: int = 0
    unused_bases: list[str] = field(default_factory=list)
    without_solution: list[str] = field(default_factory=list)
    want_network: list[str] = field(default_factory=list)
    tests_download: list[str] = field(default_factory=list)
    entrypoint_ignored: list[str] = field(default_factory=list)
    wanted_memory_mb: float = 0


class Importer:
    """Runs one import. If it is interrupted, the environment is unchanged, and the stored images are kept for reuse."""

    def __init__(self, folder: Folder, blobs: BlobStore, engine: Engine, bases: Mapping[str, str]) -> None:
        self.report = Report()
        self._folder, self._blobs, self._engine = folder, blobs, engine
        self._bases = {plain_name(name): other for name, other in bases.items()}
        self._served = folder.tasks()
        # An image that is not pinned in this store may have been collected, or saved in another store.
        pinned = blobs.pinned()
        self._images = {key: image for key, image in folder.images().items() if _pin_of(image) in pinned}
        self._unstored: dict[str, Image] = {}
        self._row_maker = RowMaker(blobs)
        self._rows: list[HarborTask] = []
        self._solutions: dict[str, object] = {}

    def run(self, folders: Sequence[Path], track: Track = lambda folders, work: folders) -> Report:
        """Import the tasks. The tasks that they replace stay pinned until `release` is called."""
        ready: dict[Path, tuple[TaskSource, list[Build]]] = {}
        named_bases = set[str]()
        for folder in track(folders, "Building"):
            with self._skipping(folder):
                task = read_task(folder)
                builds = [Build(each, self._bases) for each in task.images]
                named_bases.update(*(each.named_bases for each in builds))
                for build in builds:
                    self._build(build)
                ready[folder] = task, builds
        self._store()
        for folder in track(list(ready), "Storing"):
            with self._skipping(folder):
                self._add(*ready[folder])
        self.report.unused_bases = sorted(self._bases.keys() - named_bases)
        if self._rows:
            used = {build.key for _, builds in ready.values() for build in builds}
            self._images = {key: image for key, image in self._images.items() if key in used}
            self._pin(self._served)
            self._folder.write_images(self._images)
            self._folder.write_tasks(self._rows, self._solutions)
            self.report.removed = sorted({each.name for each in self._served} - set(self.report.imported))
        return self.report

    def release(self) -> None:
        """Unpin the tasks that this import replaced. Call it when no server can start an episode on them."""
        self._pin([] if self._rows else self._served)

    @contextlib.contextmanager
    def _skipping(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except Skipped as reason:
            self.report.skipped[folder.name] = str(reason)
        except OSError as error:
            if not (error.filename and Path(error.filename).is_relative_to(folder)):
                raise CommandError(f"cannot import {folder.name}: {error}") from None
            self.report.skipped[folder.name] = f"cannot read {error.filename}: {error.strerror}"

    def _build(self, build: Build) -> None:
        if build.key not in self._images and build.key not in self._unstored:
            self._unstored[build.key] = self._engine.build(build)
            self.report.built += 1
            if len(self._unstored) >= BATCH_IMAGES or sum(each.size for each in self._unstored.values()) >= BATCH_BYTES:
                self._store()

    def _store(self) -> None:
        if self._unstored:
            for key, image in self._engine.store(self._unstored, self._blobs, self._folder.path).items():
                save_snapshot(self._blobs, Snapshot(image=image.layers))
                self._images[key] = image
            self._unstored = {}
            self._pin(self._served)
            self._folder.write_images(self._images)

    def _pin(self, earlier: Sequence[HarborTask]) -> None:
        snapshots = [*map(_pin_of, self._images.values()), *(each.image for each in (*earlier, *self._rows))]
        self._blobs.pin(self._folder.pin_name, snapshots)

    def _add(self, task: TaskSource, builds: Sequence[Build]) -> None:
        images = [self._images[each.key] for each in builds]
        if any(image.entrypoint and build.sets_entrypoint for build, image in zip(builds, images, strict=True)):
            raise Skipped("it needs a process that outlives its command, since its Dockerfile has an ENTRYPOINT")
        row = self._row_maker.make(task, lambda source: images[task.images.index(source)])
        variables = task.config.solution.env
        solved = [each.solution and solution_commands(task.folder, each.solution, variables) for each in task.stages]
        scripts = [file for stage in task.stages for each in stage.tests for file in each.glob("test.sh")]
        report = self.report
        for names, applies in (
            (report.tests_download, any(_DOWNLOADS.search(each.read_bytes()) for each in scripts)),
            (report.without_solution, not all(solved)),
            (report.want_network, task.config.wants_network),
            (report.entrypoint_ignored, any(each.entrypoint for each in images)),
            (report.imported, True),
        ):
            names += [row.name] if applies else []
        report.wanted_memory_mb = max(report.wanted_memory_mb, task.config.environment.wanted_memory_mb)
        self._rows.append(row)
        if all(solved):
            self._solutions[row.name] = solved


def _pin_of(image: Image) -> str:
    """Return the digest of a snapshot of only this image's layers. Pinning it keeps them for a later import."""
    return digest_of(Snapshot(image=image.layers))
