"""Runs in an OpenEnv virtual environment, and lets a test drive that release's own client, a JSON line at a time."""

import asyncio
import json
import sys
import time
from unittest import mock

from openenv.cli.__main__ import app
from openenv.core import GenericEnvClient
from typer.testing import CliRunner


class Driver:
    async def command(self, words):
        """The exit status, the standard output and all else that `openenv ...` says."""
        ended = await asyncio.to_thread(CliRunner().invoke, app, words)
        return ended.exit_code, ended.stdout, f"{ended.stderr}{ended.exception!r}"

    async def connect(self, url, **options):
        self.client = GenericEnvClient(base_url=url, **options)
        await self.client.connect()

    async def reset(self, **data):
        return vars(await self.client.reset(**data))

    async def step(self, **action):
        return vars(await self.client.step(action))

    async def step_within(self, seconds, action):
        """One step with a shorter timeout than the connection's."""
        with mock.patch.object(self.client, "_message_timeout", seconds):
            return await self.step(**action)

    async def state(self):
        return await self.client.state()

    async def block(self, seconds):
        time.sleep(seconds)

    async def drop(self):
        self.client._ws.transport.abort()
        await asyncio.sleep(0.1)

    async def close(self):
        await self.client.close()


async def main():
    driver = Driver()
    while line := await asyncio.to_thread(sys.stdin.readline):
        method, arguments = json.loads(line)
        try:
            reply = {"value": await getattr(driver, method)(**arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)


asyncio.run(main())
