"""Uploads a Space's folder to the Hugging Face Hub."""

from pathlib import Path

from huggingface_hub import HfApi, get_token

from envhost_cli.errors import CommandError
from envhost_cli.space.folder import CLIENT, CODE


def publish(space: str, folder: Path, public: bool) -> str:
    """Create or update the Space, and return its URL. Unless `public` is set, refuse to upload to a public Space."""
    if get_token() is None:
        raise CommandError("there is no Hugging Face token; run `hf auth login`, or set HF_TOKEN to one that may write")
    api = HfApi()
    try:
        url = api.create_repo(space, repo_type="space", space_sdk="docker", private=not public, exist_ok=True)
        is_private = api.space_info(space).private
        if not is_private and not public:
            raise CommandError(f"{space} exists and anyone can see it; pass --public to update it")
        api.upload_folder(
            repo_id=space,
            repo_type="space",
            folder_path=folder,
            delete_patterns=[f"{CODE}/*", f"{CLIENT}/*"],
            commit_message="Deploy envhost",
        )
        if is_private and public:
            api.update_repo_settings(space, repo_type="space", private=False)
    except CommandError:
        raise
    except Exception as error:  # The type depends on which HTTP library this release of huggingface_hub uses.
        raise CommandError(f"cannot publish {space}: {error}") from error
    return str(url)
