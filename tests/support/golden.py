"""Golden trajectories: digests of seeded episodes, which force a new version when behaviour changes.

To record those of a new version, run the test with ENVHOST_RECORD_GOLDEN=1. A recorded version is never rewritten.
"""

import hashlib
import json
import os
import random

from msgspec.structs import astuple

from envhost import play


def digest(env, task, policy_name, seed, without=None):
    """`without` names the fields that a later version added."""
    policy = env.oracle() if policy_name == "oracle" else env.cheats(random.Random(seed))[policy_name]
    rollout = play(env, policy, task, seed=seed)
    trajectory = [rollout.first_observation, rollout.states, [astuple(each) for each in rollout.outcomes]]
    text = json.dumps(trajectory, default=lambda model: model.model_dump(mode="json", exclude=without), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def assert_golden(env, path, seeds=range(3)):
    found = {
        f"{task.id} {policy} {seed}": digest(env, task.id, policy, seed)
        for task in env.tasks
        for policy in ("oracle", "random")
        for seed in seeds
    }
    golden = json.loads(path.read_text()) if path.exists() else {"version": None}
    if golden["version"] != env.version and os.environ.get("ENVHOST_RECORD_GOLDEN"):
        golden = {"version": env.version, "episodes": found}
        path.write_text(json.dumps(golden, indent=1) + "\n")
    assert golden["version"] == env.version, f"record version {env.version} with ENVHOST_RECORD_GOLDEN=1"
    changed = [name for name in found if found[name] != golden["episodes"].get(name)]
    assert not changed, f"{env.name} behaves differently under version {env.version}; give it a new one: {changed}"
