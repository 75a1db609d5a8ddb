"""Server-side WebSocket framing (RFC 6455), without extensions.

The sans-I/O protocol of the `websockets` library is not used, because it costs over 10% more CPU for a trivial step.
"""

import struct

from websockets import ProtocolError

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
_OPCODES = {CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG}
_short, _medium, _long = (struct.Struct(layout).pack for layout in ("!BB", "!BBH", "!BBQ"))

SHORT_TEXT = {bytes([0x80 | TEXT, 0x80 | length]): 6 + length for length in range(126)}
"""Maps the first two bytes of an unfragmented text frame with under 126 bytes of payload to the frame's total size."""


def read_head(data: bytearray) -> tuple[int, bool, int, int] | None:
    """Parse the header of the first frame in `data`.

    Returns:
        The opcode, the FIN flag, and the start and end offsets of the payload, or None if the header is incomplete. The
        four bytes before the payload are its mask.
    """
    if len(data) < 2:
        return None
    first, length = data[0], data[1] - 0x80
    opcode, final, start = first & 0x7F, first >= 0x80, 6
    if length < 0 or opcode not in _OPCODES or (opcode >= CLOSE and (length > 125 or not final)):
        raise ProtocolError("a frame is not masked, uses an extension, or is a malformed control frame")
    if length >= 126:
        start += 2 if length == 126 else 8
        if len(data) < start:
            return None
        length = int.from_bytes(data[2 : start - 4])
    return opcode, final, start, start + length


def frame(opcode: int, payload: bytes) -> bytes:
    length = len(payload)
    if length < 126:
        return _short(0x80 | opcode, length) + payload
    if length < 65536:
        return _medium(0x80 | opcode, 126, length) + payload
    return _long(0x80 | opcode, 127, length) + payload
