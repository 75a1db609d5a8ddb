"""The folder of a run that the service plays."""

import secrets
from pathlib import Path

from envhost_store.archive.entries import Run

_BEGAN = ".created_at"


def claim_folder(data_dir: Path, run: Run, is_first_try: bool) -> Path:
    """The run's folder. If a deleted run of the same name left one, that is renamed, so that it is not resumed.

    The first release's folders do not say which run they belong to. They are this run's, unless it only now begins.
    """
    folder = data_dir / "runs" / run.run_id
    if run.kind == "eval":  # It keeps nothing there.
        return folder
    mark, began = folder / _BEGAN, repr(run.created_at)
    if folder.exists() and (mark.read_text() != began if mark.exists() else is_first_try):
        folder.rename(folder.with_name(f"{run.run_id}.deleted-{secrets.token_hex(4)}"))
    if not mark.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (draft := mark.with_suffix(".draft")).write_text(began)
        draft.replace(mark)
    return folder
