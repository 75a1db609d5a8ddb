"""A service that hosts OpenEnv folders, and spends little time on installing them."""

import contextlib
import zipfile
from pathlib import Path

import psutil

from harness.service import Service, is_gone
from harness.tools import WITHOUT_GRADIO, openenv_bin

ENVS = Path(__file__).with_name("envs")


def write_wheel(folder, name, version, files):
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")
        for file, text in files.items():
            wheel.writestr(file, text)
    return path


class FolderService(Service):
    """uv installs each folder's requirements, but `openenv` is a wheel that leads to the copy which all tests share.

    That copy is compiled already, which spares each folder about 20 s of CPU. uv uses no registry.
    """

    def __init__(self, folder, envs, variables=None, **settings):
        super().__init__(folder, envs, **settings)
        [shared] = openenv_bin().parent.glob("lib/*/site-packages")
        wheel = write_wheel(self.folder, "openenv", "0.10.0", {"shared.pth": f"{shared}\n{WITHOUT_GRADIO}"})
        (override := self.folder / "override.txt").write_text(f"openenv @ {wheel.as_uri()}\n")
        self.more_variables = {"UV_OVERRIDE": str(override), "UV_OFFLINE": "1", **(variables or {})}

    @property
    def variables(self):
        return super().variables | self.more_variables

    def launcher(self, name):
        """A folder's launcher, and all the processes below it."""
        return self.processes(f"envhost_launcher.folders {name} ")

    def servers(self, name):
        """A folder's running servers, which are the children of its fork server."""
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            return [each for each in self.launcher(name)[0].children()[0].children() if not is_gone(each)]
        return []


def write_folder(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder
