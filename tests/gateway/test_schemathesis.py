import subprocess
import sys
from pathlib import Path

import pytest

from harness.service import COUNTER, Service


@pytest.mark.slow
def test_no_request_made_from_the_openapi_document_gives_a_server_error(tmp_path):
    with Service(tmp_path, [COUNTER]) as service:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json", "--seed", "1"]
        command += ["--checks", "not_a_server_error", "--phases", "fuzzing", "--max-examples", "25"]
        command += ["--request-timeout", "60", "--suppress-health-check", "all", "--generation-database", "none"]
        command += ["--exclude-operation-id-regex", "^(add_foreign|start_run)"]  # They would call made-up URLs.
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout[-6000:] + ended.stderr[-2000:]
        assert "Traceback" not in service.log
