"""Loads a Space with each of OpenEnv's loaders. It runs under OpenEnv's own Python, for test_space.py.

The arguments are the Space's image, a folder with a git repository at each OWNER/NAME, and the Spaces' names. The
image and the folder stand in for the Hub.

The script prints the container's URL. It then reads a list of actions, the pause before each step and the manual's
examples, runs them, and prints what each loader's client returned. It stops the container when its input ends.
"""

import contextlib
import json
import subprocess
import sys
import time

from openenv import AutoAction, AutoEnv
from openenv.core import GenericEnvClient
from openenv.core.containers.runtime import LocalDockerProvider


class WithoutPull(LocalDockerProvider):
    def start_container(self, image, **options):
        """Give the local image the name that OpenEnv asks for, so that Docker has nothing to pull."""
        subprocess.run(["docker", "tag", built, image], check=True)
        return super().start_container(image, **options)


def play(env, make_action):
    first = env.reset(seed=0)
    assert not first.done
    results = []
    for action in actions:
        time.sleep(pause_s)
        results.append(env.step(make_action(**action)))
    return first, {"rewards": [each.reward for each in results], "done": results[-1].done}


built, hub, *spaces = sys.argv[1:]
started = GenericEnvClient.from_env(spaces[0], provider=WithoutPull())
with started.sync() as container:
    url = container.base_url
    # These two methods only format the Hub's addresses. Everything else is OpenEnv's own code.
    AutoEnv._resolve_space_url = lambda space: url
    AutoEnv._get_hub_git_url = lambda space: f"git+file://{hub}/{space}"
    print(url, flush=True)
    (actions, pause_s, examples), played = json.loads(input()), {}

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

    with contextlib.redirect_stdout(sys.stderr):
        for example in examples:
            exec(example.replace("OWNER/NAME", spaces[0]), {})

    print(json.dumps(played), flush=True)
    sys.stdin.read()
