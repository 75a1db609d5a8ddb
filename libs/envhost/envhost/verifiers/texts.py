"""Compares answers as text."""

import re
import unicodedata

from envhost.verifiers.extraction import extract, require

_ARTICLE = re.compile(r"\A(?:an?|the) (?=\w\w)")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")
_PLAIN = str.maketrans("‘’“”–—−", "''\"\"---")


def same_text(reply: str, *references: str) -> bool:
    """Whether the final answers are the same, apart from case, spacing, a leading article and marks around them.

    Numbers are text here, so `3.1` is not `3.10`.

        same_text("Let me think. The answer is the Nile.", "Nile")  # True
    """
    return _plain(extract(reply).text) in {_plain(each.text) for each in require(references)}


def _plain(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", _LATEX_TEXT.sub(r"\1", text)).translate(_PLAIN).casefold().split())
    bare = text.lstrip("\"'(« ").rstrip("\"')».!?。 ")
    return _ARTICLE.sub("", bare) or text
