"""How a gateway chooses among sandbox services, and what it says when none can help."""

import asyncio
import contextlib
import signal

import msgspec
import pytest

from envhost import EnvhostError, wire
from envhost.addresses import parse_targets
from envhost.calls.messages import CallKey, UseShell
from envhost.shell import sandboxes
from envhost.shell.messages import HEARTBEAT_S, Run, ShellCall, ShellResult
from envhost.shell.sandboxes import Sandboxes
from harness.sandbox import SandboxService
from harness.service import free_port


async def run(client, command, snapshot=None, session="owner/session"):
    body = msgspec.Raw(wire.encode(ShellCall(None, Run(command, 60))))
    record = await client.use("env", session, snapshot, UseShell(CallKey("shell", "run", "", 0), body))
    return msgspec.json.decode(record.result, type=ShellResult)


@contextlib.asynccontextmanager
async def client_of(*targets, patience_s=0.1):
    client = Sandboxes(targets, {}, patience_s)
    try:
        yield client
    finally:
        await client.close()


@pytest.mark.slow
async def test_sessions_go_on_at_another_service_when_theirs_is_frozen_or_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(sandboxes, "_SILENCE_S", 2 * HEARTBEAT_S)
    shared = {"blobs_url": tmp_path / "blobs"}
    with SandboxService(tmp_path / "a", **shared) as first, SandboxService(tmp_path / "b", **shared) as second:
        async with client_of(first.target, second.target) as client:
            sessions = [f"owner/{number}" for number in range(24)]
            assert {(await client._in_order(each))[0] for each in sessions} == {first.target, second.target}

            async def append(snapshots):
                work = (run(client, "echo x >> f; cat f", *each) for each in zip(snapshots, sessions, strict=True))
                return await asyncio.gather(*work)

            results = await append([None] * len(sessions))
            first.process.send_signal(signal.SIGSTOP)
            try:
                results = await append([each.snapshot for each in results])
            finally:
                first.process.send_signal(signal.SIGCONT)
            second.kill()
            assert {each.output for each in await append([each.snapshot for each in results])} == {"x\nx\nx\n"}


@pytest.mark.slow
async def test_a_service_that_cannot_run_sandboxes_fails_a_call_only_if_no_other_can(tmp_path):
    sessions = [f"owner/{number}" for number in range(24)]
    with SandboxService(tmp_path / "a", wrapper=["env", f"PATH={tmp_path}"]) as unusable:
        with SandboxService(tmp_path / "b") as sound:
            async with client_of(unusable.target, sound.target) as client:
                assert unusable.target in {(await client._in_order(each))[0] for each in sessions}
                assert {(await run(client, "echo ran", session=each)).output for each in sessions} == {"ran\n"}
        for others, message in (([], "environment_failed: .*bubblewrap"), ([sound.target], "unavailable: ")):
            async with client_of(unusable.target, *others) as client:
                with pytest.raises(EnvhostError, match=message):
                    await run(client, "true")


async def test_with_no_service_named_the_message_has_the_remedy():
    async with client_of() as client:
        with pytest.raises(EnvhostError, match="environment_failed: no sandbox service is named in ENVHOST_SANDBOXES"):
            await run(client, "true")


async def test_a_service_that_is_down_is_an_outage(tmp_path):
    async with client_of(f"unix:{tmp_path}/none", f"127.0.0.1:{free_port()}") as client:
        with pytest.raises(EnvhostError, match="unavailable: no sandbox service answers"):
            await run(client, "true")


async def test_a_call_that_keeps_losing_its_service_is_given_up():
    tries = []

    async def hang_up(reader, writer):
        tries.append(await reader.readline())
        writer.close()

    server = await asyncio.start_server(hang_up, "127.0.0.1", 0)
    async with server, client_of(f"localhost:{server.sockets[0].getsockname()[1]}", patience_s=60) as client:
        with pytest.raises(EnvhostError, match="unavailable: the connection to the sandbox service was lost"):
            await run(client, "true")
    assert len(tries) == 3


def test_targets():
    assert parse_targets(" a:1, unix:/b ,[::1]:2,") == ["a:1", "unix:/b", "[::1]:2"]
    for wrong in ("sandbox", "a:70000", "unix:relative", "http://a:1"):
        with pytest.raises(ValueError, match="neither HOST:PORT nor unix:/PATH"):
            parse_targets(wrong)
