"""Copies ConfigDebug's tools from conda-forge into a folder. Each is one file that needs nothing else of its package.

A tool that conda-forge does not build for this platform is left out, and only the `tools` grades that need it fail.
Any other failure, such as an unreachable channel, stops the build.
"""

import argparse
import asyncio
import shutil
import tempfile
from pathlib import Path

import rattler

PACKAGES = {
    "actionlint": "actionlint=1.7.12",
    "docker-compose": "docker-compose=5.5.1",
    "etcd": "etcd=3.4.16",
    "kube-apiserver": "kubernetes-server=1.34.3",
}


async def fetch(folder: Path, platform: rattler.Subdir, channel: str) -> None:
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        gateway = rattler.Gateway(cache_dir=cache)
        machine = rattler.VirtualPackage.detect()
        for program, spec in PACKAGES.items():
            releases = await gateway.query([channel], [platform, "noarch"], [spec], recursive=False)
            if not any(rattler.MatchSpec(spec).matches(record) for records in releases for record in records):
                print(f"Leaving out {program}, because {channel} has no {spec} for {platform}.")
                continue
            solved = await rattler.solve([channel], [spec], gateway, [platform, "noarch"], virtual_packages=machine)
            package = [record for record in solved if record.name.normalized == spec.partition("=")[0]]
            await rattler.install(package, prefix := Path(scratch, program), cache_dir=cache, show_progress=False)
            shutil.copy(prefix / "bin" / program, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--platform", type=rattler.Subdir, default=rattler.Subdir.current())
    parser.add_argument("--channel", default="conda-forge")
    asyncio.run(fetch(**vars(parser.parse_args())))
