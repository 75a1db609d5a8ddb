"""Edits that faults and repairs share, and the subjects of the hints."""

from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx.syntax.lexer import Word
from envhost_configdebug.formats.nginx.syntax.tree import Directive


def written(text: str, word: Word) -> str:
    return text[word.start : word.end]


def replace_part(text: str, word: Word, part: str, new: str) -> Edit:
    """Replaces the last occurrence of `part` in the word, or the whole word if its source does not contain `part`."""
    at = text.rfind(f"${part}", word.start, word.end) + 1 or text.rfind(part, word.start, word.end)
    return Edit(at, at + len(part), new) if at >= 0 else Edit(word.start, word.end, new)


def delete_word(text: str, word: Word) -> Edit:
    start = word.start
    while start and text[start - 1] in " \t":
        start -= 1
    return Edit(start, word.end, "")


def line_start(text: str, directive: Directive) -> int:
    return text.rfind("\n", 0, directive.head.start) + 1


def has_own_lines(text: str, directive: Directive) -> bool:
    return directive.head.leads and text[directive.end : directive.end + 1] == "\n"


def delete(text: str, directive: Directive) -> Edit:
    if has_own_lines(text, directive):
        return Edit(line_start(text, directive), directive.end + 1, "")
    return Edit(directive.head.start, directive.end, "")


def insert_before(text: str, directive: Directive, new: str) -> Edit:
    """Inserts a directive before another. It gets its own line if the other directive starts a line."""
    if not directive.head.leads:
        return Edit(directive.head.start, directive.head.start, f"{new} ")
    start = line_start(text, directive)
    return Edit(start, start, f"{text[start : directive.head.start]}{new}\n")


def source(text: str, directive: Directive) -> str:
    return text[directive.head.start : directive.end]


def hint_key(what: str, directive: Directive, name: str = "") -> str:
    """Returns a hint's subject, such as `the port of "proxy_pass" in server 2, location /api`.

    If the hint is about a missing sibling of the directive, `name` is that sibling's name.
    """
    blocks = [_block_name(block) for block in directive.ancestors() if block.parent][::-1]
    where = ", ".join(blocks[blocks[:1] == ["http"] and len(blocks) > 1 :])
    subject = (
        f'"{name}"' if name else f'the first "{directive.name}"' if _is_repeated(directive) else f'"{directive.name}"'
    )
    return f"{what} of {subject}" + (f" in {where}" if where else "")


def _is_repeated(directive: Directive) -> bool:
    return bool(directive.parent and len(directive.parent.named(directive.name)) > 1)


def _block_name(block: Directive) -> str:
    if block.name == "server" and block.parent:
        return f"server {block.parent.named('server').index(block) + 1}"
    return " ".join([block.name, *block.values]).replace("\n", " ")
