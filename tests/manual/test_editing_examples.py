"""The examples of docs/guides/writing/editing.md, in the order in which a reader meets them."""

import shlex

import pytest

from harness.calls import Native, ok, refused
from harness.service import eventually
from tests.editing.author import AuthorsService
from tests.manual.blocks import changed, runs, shell

PAGE = "docs/guides/writing/editing.md"


@pytest.mark.slow
@runs(PAGE, "sh", "envhost new", name="start")
@runs(PAGE, "python", name="new_version")
@runs(PAGE, "sh", "envhost failures", name="failures")
@runs(PAGE, "toml", name="config")
def test_the_edit_loop(start, new_version, failures, config, tmp_path):
    new, up = start.splitlines()
    shell(new, tmp_path)
    (tmp_path / "envhost.toml").write_text(config)
    module, flags = tmp_path / "tally/tally_env.py", [*shlex.split(up)[2:], "--only", "--env=tally"]
    with AuthorsService(tmp_path, *flags, extra={"SEARCH_KEY": "any"}) as service:
        session, source = Native(service.http, "tally"), module.read_text()
        old_version = source[source.index("class TallyEnv") : source.index("    description =")]
        mistake = ("right = action.total ==", "right = 1 / action.total ==")
        module.write_text(changed(source, (old_version, new_version), mistake))
        eventually(lambda: "envhost has reloaded tally" in service.log and service.described("tally")["version"] == "2")
        assert ok(session.step({"total": 1}))["step"] == 1
        refused(session.step({"total": 0}), 500, "environment_failed")
        assert mistake[1] in shell(failures, tmp_path, service.variables)
