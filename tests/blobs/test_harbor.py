"""Harbor tasks in S3. This is here, and not with the other tests of Harbor tasks, to share the server."""

import pytest

from envhost import play
from envhost.harbor import HarborEnvironment, read_tasks
from envhost_cli.harbor.hosting import Host
from harness.sandbox import SandboxService
from tests.harbor.making import OURS, WithoutDocker


@pytest.mark.slow
def test_tasks_that_were_imported_into_s3_play_on_another_machine(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVHOST_BLOBS_URL", url := s3.new_url())
    Host(tmp_path / "staging", None).add("ours", OURS, {}, WithoutDocker())

    class Ours(HarborEnvironment):
        name, folder = "ours", tmp_path / "staging/harbor/ours"
        tasks = read_tasks(folder)

    with SandboxService(tmp_path / "machine", blobs_url=url) as sandbox:
        monkeypatch.setenv("ENVHOST_SANDBOXES", sandbox.target)
        moves = iter([{"tool": "bash", "arguments": {"command": "echo 100 >total.txt"}}, {"tool": "submit"}])
        assert play(Ours(), lambda observation: next(moves), "sum-column").score == 1
    assert sandbox.blobs.pinned() and not (tmp_path / "staging/blobs").exists()
    Host(tmp_path / "staging", None).remove("ours")
    assert not sandbox.blobs.pinned()
