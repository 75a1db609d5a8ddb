import pytest

from tests.folders.serving import ENVS, FolderService


@pytest.fixture(scope="package")
def folder_service(tmp_path_factory):
    """One service with every folder in `envs/`, completed by `envs/envhost.toml` if there is one.

    A test may kill a folder's servers, with `kill(folder_service.servers(NAME))`, but nothing else.
    """
    folders = [str(each.parent) for each in sorted(ENVS.glob("*/openenv.yaml"))]
    config = {"config": toml} if (toml := ENVS / "envhost.toml").exists() else {}
    with FolderService(tmp_path_factory.mktemp("folders"), folders, **config) as running:
        yield running
