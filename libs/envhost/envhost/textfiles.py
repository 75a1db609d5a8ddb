"""Opens users' text files, detecting the encoding as a browser would. Internal to envhost."""

from pathlib import Path
from typing import TextIO

_REGION = b"uk"
"""A top-level domain that hints at the encoding. If several code pages fit, this one selects Windows-1252."""
_SAMPLE_BYTES = 1 << 20
_CODECS = {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16"}
"""Python's codecs that skip a byte order mark."""


def open_text(path: Path) -> TextIO:
    """Open a file for reading, with every line end as `\\n`. Reading bytes that are not text raises `UnicodeError`."""
    # Imported here so that an image without these packages can still serve environments that read no files.
    import webencodings
    from chardetng_py import EncodingDetector

    detector = EncodingDetector()
    with path.open("rb") as file:
        start = file.peek()
        while (block := file.read(_SAMPLE_BYTES)).isascii() and block:
            # Skip ASCII blocks, which do not help to detect the encoding.
            pass
        detector.feed(block, last=not file.peek())
    _, encoding = webencodings.decode(start, detector.guess(tld=_REGION, allow_utf8=True))
    return path.open(encoding=_CODECS.get(encoding.name, encoding.codec_info.name))
