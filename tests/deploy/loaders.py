"""Loads a Space with each of OpenEnv's loaders. It runs under OpenEnv's own Python, for test_space.py.

The arguments are a folder that stands in for the Hub, with a git repository at each OWNER/NAME, and the Spaces' names.
The script prints the container's URL, reads a list of actions, prints what each loader's client made of them, and stops
the container when its input ends.
"""

import json
import sys

from openenv import AutoAction, AutoEnv
from openenv.core import GenericEnvClient


def play(env, make_action):
    first = env.reset(seed=0)
    assert not first.done
    results = [env.step(make_action(**action)) for action in actions]
    return first, {"rewards": [each.reward for each in results], "done": results[-1].done}


hub, *spaces = sys.argv[1:]
started = GenericEnvClient.from_env(spaces[0])
with started.sync() as container:
    url = container.base_url
    # These two methods only format the Hub's addresses. Everything else is OpenEnv's own code.
    AutoEnv._resolve_space_url = lambda space: url
    AutoEnv._get_hub_git_url = lambda space: f"git+file://{hub}/{space}"
    print(url, flush=True)
    actions, played = json.loads(input()), {}

    _, outcome = play(container, dict)
    played["EnvClient.from_env"] = outcome | {"step_count": container.state()["step_count"]}

    with AutoEnv.from_env(spaces[0], skip_install=True) as env:
        generic, outcome = play(env, AutoAction.from_env(spaces[0], skip_install=True))
        played["skip_install"] = outcome | {"step_count": env.state()["step_count"]}

    for space in spaces:
        with AutoEnv.from_env(space, trust_remote_code=True) as env:
            typed, outcome = play(env, AutoAction.from_env(space))
            played[space] = outcome | {"step_count": env.state().step_count}
        fields = {name: value for name, value in generic.observation.items() if name != "metadata"}
        assert fields and fields == {name: getattr(typed.observation, name) for name in fields}

    print(json.dumps(played), flush=True)
    sys.stdin.read()
