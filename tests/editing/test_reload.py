"""`envhost up --reload`, and the digest that tells its episodes apart."""

import json
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost import Client
from harness.calls import Native, ok, refused
from harness.service import eventually, is_gone
from tests.editing.author import AuthorsService, assign, write_env

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The data folder and the log lie in the folder of `loose` and `other`. `broken` cannot be imported at first."""
    folder = tmp_path_factory.mktemp("reload")
    write_env(folder, "pay")
    write_env(folder, "loose", manifest=False)
    write_env(folder, "other", manifest=False)
    broken = write_env(folder, "broken")
    broken.write_text("from extra.values import PAY as FROM_EXTRA" + broken.read_text())
    flags = ["--env=pay", "--env=broken", "--env=loose_env:Pay", "--env=other_env:Pay", "--only", "--reload"]
    with AuthorsService(folder, *flags, replay_share=1, log_level="info") as running:
        yield running
        processes = running.processes()
    eventually(lambda: all(map(is_gone, processes)))


def reward(service, name):
    return ok(Native(service.http, name, seed=0).step())["reward"]


def test_only_the_saved_environment_restarts_and_no_step_fails(service):
    def keep_stepping(session):
        rewards = []
        while not stop.is_set():
            rewards.append(ok(session.step())["reward"])
            stop.wait(0.05)
        return [*rewards, ok(session.step())["reward"]]

    def others():
        return [service.processes(part)[0].pid for part in ("other_env", "/pay", "gateway", "worker", "redis")]

    before, stop = others(), threading.Event()
    for name in (".other_env.py.swp", "other_env.py~", "4913", "notes.py", "pay/test_pay_env.py", "pay/export.jsonl"):
        (service.folder / name).write_text("noise")
    with ThreadPoolExecutor() as threads:
        stepping = threads.submit(keep_stepping, Native(service.http, "loose", seed=0))
        try:
            service.save(service.folder / "loose_env.py", PAY=2)
        finally:
            stop.set()
    assert (rewards := stepping.result()) == sorted(rewards)
    assert (rewards[0], rewards[-1]) == (1, 2)
    assert others() == before
    assert service.log.count("envhost has reloaded") == 1


def test_a_save_with_the_same_size_and_second_is_not_hidden_by_bytecode(service):
    module = service.folder / "pay/pay_env.py"
    for pay in (3, 4):
        (draft := module.with_name(".draft")).write_text(module.read_text())
        assign(draft, PAY=pay)
        os.utime(draft, (1_700_000_000, 1_700_000_000))
        before = service.described("pay")["code_digest"]
        draft.replace(module)
        eventually(lambda before=before: service.described("pay")["code_digest"] != before)
        assert reward(service, "pay") == pay


def test_a_syntax_error_is_shown_and_the_last_good_code_serves_until_the_next_save(service):
    module, earlier = service.folder / "pay/pay_env.py", reward(service, "pay")
    good = module.read_text()
    module.write_text("def oops(:" + good)
    eventually(lambda: "its last good code is still served" in service.log)
    assert "(pay_env.py, line 1)" in service.log
    assert reward(service, "pay") == earlier
    service.kill("/pay")
    eventually(lambda: service.log.count("(pay_env.py, line 1)") == 2)
    assert reward(service, "other") == 1
    module.write_text(good)
    assert eventually(lambda: service.described("pay")["status"] == "up")
    service.kill("/pay")
    assert reward(service, "pay") == earlier


def test_an_environment_that_was_broken_at_the_start_comes_up_when_its_module_is_written(service):
    assert "No module named 'extra' (broken_env.py, line 1)" in service.log
    assert "Until the next save, it is not served" in service.log
    (service.folder / "broken/extra").mkdir()
    (service.folder / "broken/extra/values.py").write_text("PAY = 1")
    eventually(lambda: service.described("broken"))
    assert reward(service, "broken") == 1


@pytest.mark.parametrize("name", ["word.txt", "openenv.yaml"])
def test_data_and_the_manifest_are_watched(service, name):
    old = service.processes("/pay")[0]
    with (service.folder / "pay" / name).open("a") as file:
        file.write("\n")
    eventually(lambda: is_gone(old))
    assert ok(Native(service.http, "pay", seed=0).step())["step"] == 1


def test_a_file_that_the_environment_writes_as_it_starts_does_not_restart_it_for_ever(service):
    module = service.folder / "loose_env.py"
    build = """
import time
with (Path(__file__).parent / "shop.db").open("w") as database:
    time.sleep(1)
    database.write("rows")
"""
    module.write_text(module.read_text() + build + "PAY = 7")
    eventually(lambda: reward(service, "loose") == 7, 30)
    eventually(lambda: time.time() - (service.folder / "shop.db").stat().st_mtime > 3, what="the last start")


def test_a_step_that_begins_to_make_calls_as_it_is_reloaded_does_not_hang(service):
    module, session = service.folder / "pay/pay_env.py", Native(service.http, "pay", seed=0)
    good = module.read_text()
    waits = good.replace("self.stumble(action.do)", "open('began', 'w'); __import__('time').sleep(600)")
    calls = good.replace("self.stumble(action.do)", "await ctx.effect('add', sum, [])").replace("Env", "AsyncEnv")
    calls = re.sub(r"def (reset|step)\((.*)\):", r"async def \1(\2, ctx):", calls)
    module.write_text(waits)
    service.save(module, PAY=8)
    with ThreadPoolExecutor() as threads:
        stepping = threads.submit(session.step, {"do": "raise"})
        eventually((service.folder / "began").exists)
        module.write_text(calls)
        assert "has begun to make calls" in refused(stepping.result(), 503, "unavailable")
    assert ok(session.step({"do": "raise"}))["step"] == 1
    module.write_text(good)


def test_the_digest_tells_two_rewards_apart_and_explains_a_replay(service):
    module = service.folder / "other_env.py"
    with Client(service.url) as client:
        old_code, old = client.env("other").code_digest, client.create("other", seed=0)
        old.step({})
        service.save(module, PAY=5)
        new_code, new = client.env("other").code_digest, client.create("other", seed=0)
        ids = [each.step({"do": "end"}).episode_id for each in (old, new)]
        eventually(lambda: f"other has changed ({old_code} to {new_code}), and its version is still 1" in service.log)
        assert [(each.reward, each.code_digest) for each in client.episode(ids[0]).steps] == [
            (None, old_code),
            (1, old_code),
            (5, new_code),
        ]
        cause = f"the code has changed: step 0 was played on {old_code} and replayed on {new_code}"
        eventually(lambda: cause in service.log, what="the worker's own replay")
        assert [each.code_digest for each in client.episodes(env="other", status="finished")] == [new_code, old_code]
        client.request_grade(ids[0], "replay")
        grade = client.wait_for_grade(ids[0], "replay", timeout=120)
        assert (grade.value, grade.details["step"], grade.details["code_changed"]) == (0, 1, cause)
        assert client.episode(ids[0]).mismatch is None
    lines = map(json.loads, service.command("export", "--env=other", "--status=finished").stdout.splitlines())
    assert [line["code_digest"] for line in lines] == [new_code, f"{old_code},{new_code}"]

    service.stop()
    assign(module, PAY=6)
    service.start()
    eventually(lambda: f"other has changed ({new_code} to " in service.log, what="a warning after a restart")
