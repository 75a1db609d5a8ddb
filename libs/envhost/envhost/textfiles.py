"""Opens the text files that people bring, in the encoding that a browser would choose. Internal to envhost."""

from pathlib import Path
from typing import TextIO

_REGION = b"uk"
"""Where the bytes fit several code pages, the detector prefers that of this country's domain: Windows-1252."""
_SAMPLE_BYTES = 1 << 20
_CODECS = {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16"}
"""Python's codecs that skip a byte order mark."""


def open_text(path: Path) -> TextIO:
    """Open a file for reading, with every line end as `\\n`. Reading bytes that are not text raises `UnicodeError`."""
    # Importing these here lets an image without them serve any environment that reads no file.
    import webencodings
    from chardetng_py import EncodingDetector

    detector = EncodingDetector()
    with path.open("rb") as file:
        start = file.peek()
        while (block := file.read(_SAMPLE_BYTES)).isascii() and block:  # ASCII says nothing of the encoding.
            pass
        detector.feed(block, last=not file.peek())
    _, encoding = webencodings.decode(start, detector.guess(tld=_REGION, allow_utf8=True))
    return path.open(encoding=_CODECS.get(encoding.name, encoding.codec_info.name))
