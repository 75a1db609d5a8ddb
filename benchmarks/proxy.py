"""Measures the time that the model proxy adds to a direct call. Run `python -m benchmarks.proxy`."""

import argparse
import contextlib
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import httpx

from benchmarks import servers
from benchmarks.tables import median_ratio, row, table
from benchmarks.token_model import REPLY_TOKENS, WORD
from envhost import Client
from envhost.traces import read_calls
from harness.service import COUNTER, http_client

_TURNS = (2, 100)
_MODEL_S = (0.0, 1.0)
_QUESTION_TOKENS = 200
_CALLS_IN_A_SESSION = 3
_REPLY = {"role": "assistant", "content": WORD * REPLY_TOKENS}


def conversation(turns: int) -> list[dict[str, str]]:
    questions = (" ".join(f"w{turn * word % 997}" for word in range(_QUESTION_TOKENS)) for turn in range(1, turns + 1))
    return [each for question in questions for each in ({"role": "user", "content": question}, _REPLY)][:-1]


def timed(http: httpx.Client, url: str, body: dict[str, Any]) -> tuple[float, float]:
    """Return the milliseconds until the first bytes of the reply, and until its end."""
    request = http.build_request("POST", f"{url}/chat/completions", json=body)
    began = time.perf_counter()
    with contextlib.closing(http.send(request, stream=True)) as response:
        pieces = [(time.perf_counter(), piece) for piece in response.iter_raw()]
    reply = b"".join(piece for _, piece in pieces)
    assert response.status_code == 200 and reply.count(WORD.encode()) == REPLY_TOKENS, reply[:1000]
    return (pieces[0][0] - began) * 1e3, (pieces[-1][0] - began) * 1e3


def measure(client: Client, model_url: str, turns: int, options: dict[str, Any], sessions: int) -> list[str]:
    """A session's first call stores the history so far, and is not counted. Each later call adds one turn."""
    direct, proxied = [], []
    with http_client() as http:
        for _ in range(sessions):
            with client.create("counter") as session:
                timed(http, session.openai_url("policy"), options | {"messages": conversation(turns - 1), "wait_s": 0})
                for turn in range(turns, turns + _CALLS_IN_A_SESSION):
                    session.step({})
                    body = options | {"messages": conversation(turn)}
                    direct.append(timed(http, model_url, body))
                    proxied.append(timed(http, session.openai_url("policy"), body))
                levels = [
                    call.details["capture"] for call in read_calls(client.episode(session.result.episode_id).traces)
                ]
                assert levels == ["token_ids"] * (_CALLS_IN_A_SESSION + 1)
    (direct_first, direct_end), (proxied_first, proxied_end) = zip(*direct, strict=True), zip(*proxied, strict=True)
    return [
        f"{statistics.median(direct_end):.1f}",
        f"{statistics.median(proxied_end):.1f}",
        median_difference(proxied_end, direct_end),
        median_ratio(proxied_end, direct_end),
        median_difference(proxied_first, direct_first) if options["stream"] else "–",
    ]


def median_difference(above: tuple[float, ...], below: tuple[float, ...]) -> str:
    return f"{statistics.median(one - other for one, other in zip(above, below, strict=True)):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=4, help=f"for each row, with {_CALLS_IN_A_SESSION} calls each")
    sessions = parser.parse_args().sessions
    print(servers.machine())
    with servers.chat_server("token_model") as url, tempfile.TemporaryDirectory() as folder:
        model_url = f"{url}/v1"
        config = Path(folder, "envhost.toml")
        config.write_text(f'[models.policy]\nurl = "{model_url}"\nmodel = "any"\nproxy = true\n')
        with servers.envhost(COUNTER, config=config) as server, Client(server.url) as client:
            times = "Direct (ms)", "Proxied (ms)", "Added (ms)", "Proxied ÷ direct", "Added before the first chunk (ms)"
            table("The model takes", "Prompt (tokens)", "Reply", *times)
            for model_s, turns, stream in product(_MODEL_S, _TURNS, (False, True)):
                tokens = turns * (_QUESTION_TOKENS + REPLY_TOKENS) + _QUESTION_TOKENS
                figures = measure(client, model_url, turns, {"stream": stream, "wait_s": model_s}, sessions)
                row(f"{model_s:g} s", f"{tokens:,}", "streamed" if stream else "whole", *figures)


if __name__ == "__main__":
    main()
