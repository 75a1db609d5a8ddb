"""Redis servers of any version or settings, and what tests of the stores' checks share."""

import contextlib
import json
import os
import re
import subprocess
import sys

import redis

from envhost_cli.local.redis_server import find_redis
from harness.service import eventually, free_port

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


@contextlib.contextmanager
def redis_server(folder, *flags, program=None, port=None):
    """The URL of a Redis on loopback."""
    port = port or free_port()
    (folder := folder / f"redis-{port}").mkdir()
    command = [program or find_redis(print), "--bind", "127.0.0.1", "--port", str(port), "--save", "", *flags]

    def answers():
        try:
            with redis.Redis("127.0.0.1", port, retry=None) as client:
                return client.ping()
        except redis.RedisError as error:
            return isinstance(error, redis.AuthenticationError | redis.ResponseError)

    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(answers, what="a running Redis")
            yield f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


def log_lines(log):
    """Every line must be JSON, except for the welcome that `envhost up` prints on standard output."""
    log = re.sub(r"(?ms)^envhost is ready at .*?Press Ctrl-C to stop\.\n\n", "", log)
    return [json.loads(line) for line in log.splitlines()]


def command_line(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def envhost(*arguments, variables=None, **options):
    """Run `envhost ...` to its end."""
    options |= {"env": os.environ | (variables or {}), "capture_output": True, "text": True, "timeout": 120}
    return subprocess.run(command_line("envhost_cli", *arguments), **options)
