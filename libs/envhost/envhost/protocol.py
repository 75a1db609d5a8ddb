"""The frames between a caller (a gateway or a worker) and a replica. Internal to envhost.

A frame is a four-byte length and a payload. The replica's first frame is its `Greeting`, as JSON. After that the caller
sends lists of `Message`, and the replica sends lists of `Reply` in any order, all as MessagePack. An empty list is a
ping, and is answered by an empty list. While a step runs, the replica may also send `HostRequests` for it.

People keep old images running, so callers still speak protocol 1: see `envhost_backends.replicas.legacy`.
"""

import msgspec
from msgspec import Raw, Struct

VERSION = 2
MAX_FRAME_BYTES = 64 << 20
FULL_FRAME_BYTES = 1 << 20
"""A sender adds nothing more to a frame of this size."""


class Greeting(Struct):
    """Protocol 1 sent the bare `Description`, which reads as a greeting with neither field."""

    protocol: int = 1
    environment: Raw = Raw()
    """The environment's `Description`."""


class Call(Struct, array_like=True, tag=0, gc=False):
    id: int
    request: bytes
    """An encoded `wire.Request`."""
    deadline_s: float
    owner: str = ""
    """The queue is shared fairly between owners."""
    episode_id: str = ""
    joinable: bool = False
    """Whether an equal request of the same episode may share this one's run."""
    isolated: bool = False
    """Whether it must run in a process that takes no ordinary steps. Such a call ends when its caller leaves."""
    spec: bytes = b""
    """The encoded `wire.Spec`, after the replica has answered `UnknownScenario`."""
    reservation: str = ""
    """Isolated calls with the same reservation run in a new process, which runs no other call."""


class Cancel(Struct, array_like=True, tag=1, gc=False):
    id: int


class Release(Struct, array_like=True, tag=2, gc=False):
    """No more calls will have this reservation, so its process can end."""

    reservation: str


class Recycle(Struct, array_like=True, tag=3, gc=False):
    """Replace every process once it has finished its calls. It gets an empty answer, and later calls get new ones."""

    id: int


HostRequest = tuple[int, int, bytes]
"""The id of a running call, a number for the reply, and an encoded `calls.messages.CallRequest`."""


class HostRequests(Struct, gc=False):
    """What running steps ask of their callers, who make and record the steps' own calls."""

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
    """Cuts a stream of bytes into the payloads of its frames."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytearray]:
        """The payloads that `data` completes. Raises `ValueError` if a frame is over the limit."""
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
