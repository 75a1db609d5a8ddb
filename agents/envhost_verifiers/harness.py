"""Calls the model from verifiers' own process. verifiers' `null` harness would start a program for every turn."""

import functools
from typing import Any

import httpx
import openai
import verifiers.v1 as vf
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.harnesses.utils.compaction import is_context_overflow

_trusted_certificates = functools.cache(httpx.create_ssl_context)


class ChatHarness(vf.Harness[vf.HarnessConfig]):  # type: ignore[misc]
    """Makes one model call for each turn, without tools."""

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any
    ) -> Any:
        system, conversation = self.resolve_prompt(data)
        messages = [{"role": "system", "content": system}, *map(message_to_wire, conversation)]
        http = openai.DefaultAsyncHttpxClient(verify=_trusted_certificates())
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None, http_client=http) as model:
            try:
                await model.chat.completions.create(model=ctx.model, messages=messages)
            except openai.APIStatusError as error:
                if not is_context_overflow(error):  # A full context counts as stopping early, not as a failure.
                    raise
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")
