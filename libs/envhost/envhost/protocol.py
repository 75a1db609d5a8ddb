"""The protocol between a caller (a gateway or a worker) and a replica. Internal to envhost.

A frame is a four-byte length followed by a payload. The replica's first frame is its `Greeting`, as JSON. All later
frames are MessagePack: the caller sends lists of `Message`, and the replica sends lists of `Reply` in any order. An
empty list is a ping, and the response is an empty list. While a step runs, the replica may also send `HostRequests`.

Callers also support protocol 1, because users keep old images running. See `envhost_backends.replicas.legacy`.
"""

import msgspec
from msgspec import Raw, Struct

VERSION = 2
MAX_FRAME_BYTES = 64 << 20
FULL_FRAME_BYTES = 1 << 20
"""A sender stops adding messages to a frame once it has reached this size."""


class Greeting(Struct):
    """A replica's first frame. Protocol 1 sent a bare `Description`, which decodes to the defaults of both fields."""

    protocol: int = 1
    environment: Raw = Raw()
    """The environment's `Description`."""


class Call(Struct, array_like=True, tag=0, gc=False):
    id: int
    request: bytes
    """An encoded `wire.Request`."""
    deadline_s: float
    owner: str = ""
    """The key that made the request. The replica shares its queue fairly between owners."""
    episode_id: str = ""
    joinable: bool = False
    """Whether an identical request for the same episode may share the result of this call."""
    isolated: bool = False
    """Whether the call needs a process that runs no ordinary steps. It is cancelled if its caller disconnects."""
    spec: bytes = b""
    """The encoded `wire.Spec`. The caller includes it only after the replica has responded with `UnknownScenario`."""
    reservation: str = ""
    """Isolated calls with the same reservation share one new process, which runs no other calls."""


class Cancel(Struct, array_like=True, tag=1, gc=False):
    id: int


class Release(Struct, array_like=True, tag=2, gc=False):
    """Tells the replica that no more calls will use this reservation, so its process can exit."""

    reservation: str


class Recycle(Struct, array_like=True, tag=3, gc=False):
    """Tells the replica to replace each process once its calls have finished.

    The reply is empty. Calls that arrive after this message run in new processes.
    """

    id: int


HostRequest = tuple[int, int, bytes]
"""The id of a running call, a number that the reply repeats, and an encoded `calls.messages.CallRequest`."""


class HostRequests(Struct, gc=False):
    """Requests from running steps to the caller, which makes and records each step's recorded calls."""

    requests: list[HostRequest]


class HostReply(Struct, array_like=True, tag=4, gc=False):
    number: int
    reply: bytes
    """An encoded `calls.messages.CallReply`."""


Message = Call | Cancel | Release | Recycle | HostReply
Reply = tuple[int, bytes]
"""The id of a call, and its encoded `wire.Answer`."""

pack = msgspec.msgpack.Encoder().encode
unpack_messages = msgspec.msgpack.Decoder(list[Message]).decode
unpack_replies = msgspec.msgpack.Decoder(list[Reply] | HostRequests).decode


def frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(4) + payload


class FrameReader:
    """Splits a byte stream into frames."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytearray]:
        """Return the payloads of the frames that `data` completes. Raises `ValueError` if a frame is too large."""
        buffer, payloads = self._buffer, []
        buffer += data
        while len(buffer) >= 4:
            if (end := 4 + int.from_bytes(buffer[:4])) > self._most_bytes:
                raise ValueError(f"a frame of {end:,} bytes is over the limit")
            if len(buffer) < end:
                break
            payloads.append(buffer[4:end])
            del buffer[:end]
        return payloads
