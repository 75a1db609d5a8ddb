"""Plays with the client that is on the path, and prints what it saw. It runs with the released package."""

import json
import sys

import envhost

with envhost.Client(sys.argv[1]) as client:
    session = client.create("moody", seed=3, options={"goal": 5, "padding": "x" * 2000})
    session.step({"add": 2})
    [fork] = session.fork()
    last = session.step({"add": 3})
    seen = {
        "package": envhost.__file__,
        "fork": fork.step({"add": 1}).observation["total"],
        "score": last.score,
        "steps": len(client.episode(last.episode_id).steps),
        "reset": session.reset().step,
    }
    client.request_grade(last.episode_id, "replay")
    seen["replay"] = client.wait_for_grade(last.episode_id, "replay", timeout=120).value
print(json.dumps(seen))
