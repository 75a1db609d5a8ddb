"""Short ways to write messages, calls and traces, and to read them back."""

from envhost.traces import Call, read_calls
from envhost_store.journal import layout
from harness.service import eventually


def user(text):
    return {"role": "user", "content": text}


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


def plain(text):
    return {"messages": [user("Your move."), said(text)]}


def chat(*texts):
    """The call that gave the last of these replies, after the others."""
    *messages, reply = [message for text in texts for message in plain(text)["messages"]]
    return Call(messages, reply)


def replies(client, episode_id):
    """Each reply of an episode with its step, and `late` if no step followed it."""
    calls = read_calls(client.episode(episode_id).traces)
    return [(call.reply["content"], call.step, *(["late"] if call.late else [])) for call in calls]


def archived(service, episode_id):
    keys = layout.episode_key(episode_id), layout.traces_key(episode_id)
    eventually(lambda: not service.redis().exists(*keys))
