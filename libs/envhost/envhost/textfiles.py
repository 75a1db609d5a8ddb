"""Opens the text files that people bring, in whichever encoding their program saved. Internal to envhost."""

import re
from itertools import islice
from pathlib import Path
from typing import TextIO

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp1251", "cp932", "gb18030", "cp949")
"""With more to choose from, chardet misreads short Windows-1252 files."""
_ASCII = re.compile(rb"(?:[\t-~]{2}){2,}")
_PLAIN_TEXT = b"ation of the inter"
"""What chardet is shown for each stretch of ASCII, which says nothing of the encoding. As it is, much of it drowns the
letters that matter, and figures, or the spaces around `à`, pass for Russian. Even lengths keep UTF-16 in step."""
_END_OF_FILE = b"\x1a"
"""DOS ends a file so, which makes a short one look binary."""
_BLOCK_BYTES = 1 << 16
_BLOCKS = 16


def open_text(path: Path) -> TextIO:
    """Open a file for reading, with every line end as `\\n`. Reading bytes that are not text raises `UnicodeError`."""
    import chardet

    with path.open("rb") as file:
        blocks = (block for block in iter(lambda: file.read(_BLOCK_BYTES), b"") if not block.isascii())
        sample = _ASCII.sub(_PLAIN_TEXT, b"".join(islice(blocks, _BLOCKS)).rstrip(_END_OF_FILE))
    return path.open(encoding=chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8")
