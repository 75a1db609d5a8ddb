"""Takes the examples from an environment's page, and runs them as a user would."""

import os
import subprocess
import sys

from harness.tools import openenv_script

CLIENTS = ("curl", "Python", "OpenEnv", "MCP")


def example(visitor, client):
    visitor["#clients"].get_by_label(client, exact=True).check()
    return visitor["#example pre"].text_content()


def run(client, text, folder, key=None):
    """What the example prints. It gets no variable of envhost's but the key."""
    script = folder / "example"
    script.write_text(text)
    command = ["sh", "-e", script] if client == "curl" else [sys.executable, script]
    if client == "OpenEnv":
        command = openenv_script(script)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ENVHOST_")}
    variables |= {"no_proxy": "*"} | ({"ENVHOST_API_KEY": key} if key else {})
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
    return done.stdout
