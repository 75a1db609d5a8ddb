"""An agent on the `openai` package, which knows nothing of the proxy but its base URL."""

import contextlib
import json
import socket
from urllib.parse import urlsplit

import openai

from envhost.traces import read_calls

HELLO = [{"role": "user", "content": "Hello."}]


def ask(model, messages=HELLO, *, stream=False, **fields):
    """The reply's message. A stream is put together by the package's own code."""
    if not stream:
        return model.chat.completions.create(model="gpt-4o", messages=messages, **fields).choices[0].message
    with model.chat.completions.stream(model="gpt-4o", messages=messages, **fields) as events:
        events.until_done()
        return events.current_completion_snapshot.choices[0].message


def tool_loop(model, session, tools, stream):
    """The conversation. The package retries by itself, except once a stream has begun."""
    messages = [{"role": "user", "content": f"Count to three in session {session.id}."}]
    for _ in range(10):
        try:
            reply = ask(model, messages, stream=stream, tools=tools)
        except openai.APIConnectionError:
            assert stream
            continue
        message = {"role": "assistant", "content": reply.content}
        if not reply.tool_calls:
            return [*messages, message]
        wanted = {"id": True, "type": True, "function": {"name", "arguments"}}
        message["tool_calls"] = [call.model_dump(include=wanted) for call in reply.tool_calls]
        messages += [message, *session.call(message).messages]
    raise AssertionError("the model never ended")


@contextlib.contextmanager
def never_reading(base_url, key, stream):
    """Sends a request, reads nothing, and hangs up at the end of the block."""
    url, body = urlsplit(base_url), json.dumps({"messages": HELLO, "stream": stream})
    head = f"POST {url.path}/chat/completions HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {key}\r\n"
    with socket.create_connection((url.hostname, url.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        yield


def stored(client, session):
    return list(read_calls(client.episode(session.result.episode_id).traces))
