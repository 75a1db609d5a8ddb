"""Compares answers as text."""

import re
import unicodedata

from envhost.verifiers.extraction import extract, require

_ARTICLE = re.compile(r"\A(?:an?|the) (?=\w\w)")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")
_PLAIN = str.maketrans("‘’“”–—−", "''\"\"---")


def same_text(reply: str, *references: str) -> bool:
    """Compare final answers as text, ignoring case, spacing, a leading article and surrounding punctuation.

    Numbers are compared as text too, so `3.1` does not match `3.10`.

    Args:
        reply: The agent's reply, which can be a worked solution.
        *references: The correct answers, which can also be worked solutions.

    Returns:
        True if the reply matches any of the references.

    Raises:
        VerifierError: If a reference is empty.

    Example:
        ```python
        assert same_text("Let me think. The answer is the Nile.", "Nile")
        ```
    """
    return _plain(extract(reply).text) in {_plain(each.text) for each in require(references)}


def _plain(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", _LATEX_TEXT.sub(r"\1", text)).translate(_PLAIN).casefold().split())
    bare = text.lstrip("\"'(« ").rstrip("\"')».!?。 ")
    return _ARTICLE.sub("", bare) or text
