"""Shell episodes on a real service: kills, forks, replays and deadlines."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from envhost import Client
from harness.calls import Native, new_id, ok, refused
from harness.service import Service, eventually, kill
from tests.shell.workbench import IDLE, SUBMIT, WORKBENCH, bash, run

pytestmark = pytest.mark.slow
PAUSE = "0.731"
LISTING = bash("find /workspace /tmp/kept -printf '%p %y %m %l\\n' | sort; cat /workspace/log; echo $PWD $STEPS")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("shell"), [WORKBENCH], outage_patience_s=120) as running:
        yield running


def output(session, action):
    return ok(session.step(action))["observation"]["result"]


def command(number, pause):
    """It writes before and after its pause, so a half-run or a second run would show."""
    work = f"echo {number} >> /workspace/log; sleep {pause}; mkdir -p /tmp/kept d{number}; cd d{number}"
    return bash(f"{work}; ln -s ../d{number} link; export STEPS=$STEPS.{number}; echo done >> /workspace/log")


def sleepers(service):
    found = []
    for process in service.processes("envhost_sandbox"):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] if process.cmdline() == ["sleep", PAUSE] else []
    return found


def crash(service, part):
    if part == "everything":
        service.kill_everything()
        service.start()
    else:  # Only its first process, which must take the others with it.
        kill(eventually(lambda: service.processes(part))[:1])


def test_kills_during_and_between_commands_change_no_file(service):
    parts = ["envhost_sandbox", "gateway", "env", "redis", "everything"]
    with Client(service.url, timeout=300, deadline=300) as client, ThreadPoolExecutor(1) as thread:
        calm, shaken = client.create("workbench"), client.create("workbench")
        for number, part in enumerate(parts):
            stepping = thread.submit(shaken.step, command(number, PAUSE))
            eventually(lambda stepping=stepping: sleepers(service) or stepping.done())
            crash(service, part)
            assert stepping.result().observation["result"] == "[No output]"
            if part not in ("env", "redis"):
                crash(service, part)
            calm.step(command(number, 0))
        listing = calm.step(LISTING).observation["result"]
        assert listing.endswith("3\ndone\n4\ndone\n/workspace/d0/d1/d2/d3/d4 .0.1.2.3.4")
        assert shaken.step(LISTING).observation["result"] == listing


def test_a_retried_command_appends_once_also_while_it_runs_and_through_another_gateway(service):
    session, action = Native(service.http, "workbench"), bash(f"echo x >> file; sleep {PAUSE}; date +%N")
    elsewhere = session.through(service.second_gateway()[0])
    with ThreadPoolExecutor(3) as threads:
        tries = [threads.submit(session.step, action, step=1)]
        eventually(lambda: sleepers(service) or tries[0].done())
        tries += [threads.submit(each.step, action, step=1) for each in (session, elsewhere)]
    replies = [ok(each.result()) for each in tries] + [ok(session.step(action, step=1))]
    assert replies == [replies[0]] * 4
    assert output(elsewhere, bash("cat file")) == output(session, bash("cat file")) == "x"


def stored_bytes(service):
    return sum(each.stat().st_size for each in (service.data_dir / "blobs").rglob("*") if each.is_file())


def test_sixteen_forks_of_100_mb_copy_nothing_and_stay_apart(service):
    session, at_first = Native(service.http, "workbench"), stored_bytes(service)
    sum_of_data = output(session, bash("head -c 100M /dev/urandom | tee data | cksum"))
    before, forks = stored_bytes(service), session.forks(count=16)
    assert stored_bytes(service) == before > at_first + (100 << 20)
    for number, fork in enumerate(forks):
        output(fork, bash(f"echo {number} >> given.txt; touch own-{number}"))
    for number, fork in enumerate(forks):
        assert output(fork, bash("cat given.txt; echo own-*")) == f"given\n{number}\nown-{number}"
    assert output(forks[-1], bash("cksum < data")) == sum_of_data
    assert output(session, bash("cat given.txt; ls")) == "given\ndata\ngiven.txt"
    assert stored_bytes(service) < before + (1 << 20)


def test_an_episode_of_500_commands_forks_at_any_step_and_replays(service):
    session = Native(service.http, "workbench")
    for number in range(1, 501):
        assert output(session, bash(f"echo {number} | tee -a log > f{number}; rm -f f{number - 2}")) == "[No output]"
    assert output(session, bash("cmp log <(seq 500) && echo f*")) == "f499 f500"
    output(session, bash("mkdir work; echo 1 > work/score"))
    assert ok(session.step(SUBMIT))["score"] == 1
    episode_id = session.first["episode_id"]
    with Client(service.url) as client:
        client.request_grade(episode_id, "replay")
        assert client.wait_for_grade(episode_id, "replay", timeout=300).value == 1
    session.close()
    [fork] = ok(service.http.post(f"/v1/episodes/{episode_id}/fork", json={"step": 222}), 201)["sessions"]
    assert output(Native.of(service.http, fork["session_id"]), bash("cmp log <(seq 222) && echo f*")) == "f221 f222"


def test_a_fork_of_a_step_without_a_shell_has_the_files_and_a_reset_has_none(service):
    session = Native(service.http, "workbench")
    session.steps(bash("touch made"), IDLE)
    assert output(session.forks()[0], bash("ls")) == "given.txt\nmade"
    ok(session.reset())
    assert output(session, bash("ls")) == "given.txt"


def test_a_failed_step_changes_no_file_and_a_failed_grade_shows_no_hidden_test(service):
    session = Native(service.http, "workbench", task="copy")
    assert "a bug" in refused(session.step(run("touch made", then="raise")), 500, "environment_failed")
    assert "could not be graded" in refused(session.step(SUBMIT), 500, "environment_failed")
    assert output(session, bash("ls; test -e /hidden")) == "given.txt\n[Exit code 1]"


def test_a_step_records_its_command_its_output_and_its_changes(service):
    session, word = Native(service.http, "workbench"), new_id()
    session.step(bash(script := f"echo {word}; rm given.txt; touch new"))
    [call] = ok(service.http.get(f"/v1/episodes/{session.first['episode_id']}"))["steps"][1]["calls"]
    assert (call["kind"], call["name"]) == ("shell", "run")
    assert (call["result"]["command"], call["result"]["output"]) == (script, f"{word}\n")
    assert {each["path"]: each["kind"] for each in call["result"]["changes"]} == {
        "/workspace/given.txt": "deleted",
        "/workspace/new": "added",
    }
    assert 'kind="shell"' in service.http.get("/metrics").text


def test_a_session_does_not_expire_during_a_long_command(tmp_path):
    with Service(tmp_path, [WORKBENCH], session_idle_s=4, outage_patience_s=120) as service:
        assert output(Native(service.http, "workbench"), bash("sleep 6; echo slept")) == "slept"


def test_the_operators_settings_and_a_deadline_that_stands_still_during_a_command(tmp_path):
    config = tmp_path / "envhost.toml"
    config.write_text("[envs.workbench]\nstep_deadline_s = 2\n[envs.workbench.sandbox]\noutput_kb = 1\n")
    with Service(tmp_path, [WORKBENCH], config=config, outage_patience_s=120) as service:
        session = Native(service.http, "workbench")
        slow, long = output(session, run("sleep 2.5; echo slept", "seq 10000"))
        assert (slow["output"], long["truncated"]) == ("slept\n", True)
        assert len(json.dumps(long)) < 2000
        refused(session.step(run("touch made", then="hang")), 504, "environment_timeout")
        assert output(session, bash("ls")) == "given.txt"
