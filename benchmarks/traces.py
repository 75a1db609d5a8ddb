"""Measures the bytes that traces add to an episode, in Redis and in the archive. Run `python -m benchmarks.traces`."""

import contextlib
import json
import sqlite3
import time

from benchmarks import servers
from benchmarks.tables import row, table
from envhost.client import Client
from envhost.traces import Call, Recorder, read_calls
from envhost_store.journal import layout
from harness import conversations
from harness.service import COUNTER, Service, eventually

_TURNS = (20, 200)


def stored(service: Service, client: Client, calls: list[Call | None]) -> tuple[int, int]:
    """Return the size of an episode's records while it is live, and of its chunks once it is archived."""
    recorder, redis = Recorder(), service.redis()
    with client.create("counter") as session:
        for call in calls:
            if call:
                recorder.record(call)
            session.step({"inc": 1}, trace=recorder)
        key = layout.episode_key(episode_id := session.result.episode_id)
        live = sum(map(len, redis.lrange(key, 0, -1)))
    eventually(lambda: not redis.exists(key))
    assert list(read_calls(client.episode(episode_id).traces)) == list(filter(None, calls))
    with contextlib.closing(sqlite3.connect(service.data_dir / "archive.sqlite")) as archive:
        [[archived]] = archive.execute("SELECT sum(length(data)) FROM chunks WHERE episode_id = ?", [episode_id])
    return live, archived


def recording_ms(calls: list[Call]) -> float:
    """Return the CPU milliseconds that a recorder spends on the last call."""
    recorder = Recorder()
    for call in calls[-2:]:
        began = time.process_time()
        recorder.record(call)
        recorder.take()
    return 1000 * (time.process_time() - began)


def main() -> None:
    print(servers.machine())
    few, many = _TURNS
    sizes = (f"KB at {few}", f"KB at {many}", "Ratio", f"Archived KB at {many}", "KB if each call were kept whole")
    table("History", "Token ids", *sizes, "ms to record the last call")
    with servers.envhost(COUNTER) as server, Client(server.url) as client:
        assert server.service
        bare = {turns: stored(server.service, client, [None] * turns) for turns in _TURNS}
        for style in conversations.STYLES:
            for tokens in (False, True):
                calls = list(conversations.calls(style, many, tokens))
                short, _ = stored(server.service, client, [*calls[:few]])
                long, archived = stored(server.service, client, [*calls])
                short, long, archived = short - bare[few][0], long - bare[many][0], archived - bare[many][1]
                whole = sum(len(json.dumps(vars(each), separators=(",", ":"))) for each in calls)
                kb = [f"{each / 1000:,.0f}" for each in (short, long, archived, whole)]
                ratio, cost = f"{long / short:.1f}", f"{recording_ms(calls):.0f}"
                row(style.capitalize(), "Yes" if tokens else "No", *kb[:2], ratio, *kb[2:], cost)


if __name__ == "__main__":
    main()
