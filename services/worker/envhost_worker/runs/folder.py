"""The output folder of a run that a worker plays."""

import secrets
from pathlib import Path

from envhost_store.archive.entries import Run

_BEGAN = ".created_at"


def claim_folder(data_dir: Path, run: Run, is_first_try: bool) -> Path:
    """Return the run's folder. A folder left by a deleted run of the same name is renamed, so that it is not resumed.

    Folders from the first release do not record which run they belong to. Such a folder is assumed to be this run's,
    unless this is the run's first attempt.
    """
    folder = data_dir / "runs" / run.run_id
    if run.kind == "eval":  # An evaluation stores nothing in the folder.
        return folder
    mark, began = folder / _BEGAN, repr(run.created_at)
    if folder.exists() and (mark.read_text() != began if mark.exists() else is_first_try):
        folder.rename(folder.with_name(f"{run.run_id}.deleted-{secrets.token_hex(4)}"))
    if not mark.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (draft := mark.with_suffix(".draft")).write_text(began)
        draft.replace(mark)
    return folder
