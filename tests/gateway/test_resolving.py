import asyncio
import socket
import threading

from envhost.addresses import resolve


async def test_names_that_hang_hold_up_no_other_and_are_asked_once(monkeypatch):
    real, release, asked = socket.getaddrinfo, threading.Event(), []

    def look_up(host, *arguments, **options):
        if not host.startswith("down-"):
            return real(host, *arguments, **options)
        asked.append(host)
        release.wait()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    hanging = [asyncio.create_task(resolve(f"down-{number % 40}:1")) for number in range(80)]
    try:
        await asyncio.sleep(0)
        hanging.pop(0).cancel()
        assert await resolve("127.0.0.1:7") == [("127.0.0.1", 7)]
        assert await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 7)
    finally:
        release.set()
    assert await asyncio.gather(*hanging) == [[]] * 79
    assert len(asked) == 40
