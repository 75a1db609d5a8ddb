"""Records and reads traces, which contain what a model saw and said in an episode. This package does no I/O.

Example:
    ```python
    recorder = Recorder()
    recorder.record(Call(messages, reply))
    session.step(action, trace=recorder)
    conversations = list(read_conversations(client.episode(episode_id).traces))
    ```
"""

from envhost.traces.call import Call
from envhost.traces.conversations import Conversation, Reply, read_conversations
from envhost.traces.form import TraceError
from envhost.traces.reading import read_calls
from envhost.traces.recorder import Recorder

__all__ = ["Call", "Conversation", "Recorder", "Reply", "TraceError", "read_calls", "read_conversations"]
