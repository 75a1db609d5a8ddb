"""Collects a command's output in bounded memory."""

import codecs


class Output:
    """A buffer of up to `limit` bytes. Of longer output, it keeps `limit / 2` bytes from each end."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._kept = bytearray()
        self._left_out = 0

    @property
    def truncated(self) -> bool:
        return self._left_out > 0

    def add(self, piece: bytes) -> None:
        self._kept += piece
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self._left_out += excess

    def text(self) -> str:
        if not self._left_out:
            return self._kept.decode(errors="replace")
        # Neither cut may split a UTF-8 character.
        start = codecs.getincrementaldecoder("utf-8")("replace").decode(self._kept[: self._half])
        end = self._kept[self._half :].lstrip(bytes(range(0x80, 0xC0))).decode(errors="replace")
        return f"{start}\n[{self._left_out:,} bytes of output are left out here.]\n{end}"
