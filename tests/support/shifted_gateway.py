"""A gateway whose wall clock a test can move. The machine's clock, and the monotonic one, stay as they are."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace


@contextlib.contextmanager
def shifted_gateway(service, **settings):
    """Another gateway of the service, with its `url`, and `shift`, which sets how many seconds its clock is ahead."""
    from harness.service import free_port
    from harness.tools import ROOT

    port = free_port()
    offset = service.folder / f"clock-{port}"

    def shift(seconds):
        offset.with_suffix(".new").write_text(str(seconds))
        offset.with_suffix(".new").replace(offset)

    shift(0)
    variables = service.processes("gateway")[0].environ() | {"CLOCK_OFFSET_FILE": str(offset)}
    variables |= {f"ENVHOST_{name.upper()}": str(value) for name, value in {"port": port, **settings}.items()}
    with (
        (service.folder / "service.log").open("a") as log,
        subprocess.Popen([sys.executable, "-m", __name__], cwd=ROOT, env=variables, stderr=log) as process,
    ):
        try:
            service.wait_until_healthy(url := f"http://127.0.0.1:{port}")
            yield SimpleNamespace(url=url, shift=shift)
        finally:
            process.kill()


if __name__ == "__main__":
    file, real_ns = Path(os.environ["CLOCK_OFFSET_FILE"]), time.time_ns
    time.time_ns = lambda: real_ns() + int(file.read_text()) * 10**9
    time.time = lambda: time.time_ns() / 1e9
    from envhost_gateway.__main__ import main

    main()
