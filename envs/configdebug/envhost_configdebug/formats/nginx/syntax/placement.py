"""Determines whether a file is a main file, a site file inside `http`, or a snippet inside a server or location."""

from collections.abc import Iterator

from envhost_configdebug.formats.nginx.syntax.lexer import Phrase, read_phrases
from envhost_configdebug.formats.nginx.syntax.table import directives, meant_directive

_OUTERMOST_BLOCKS = ("http", "events", "stream", "mail", "rtmp")


def outer_context(phrases: list[Phrase]) -> str:
    """Returns `http` for a site file, whose top level has `http` directives and no main block, or else `main`."""
    context = "main"
    for phrase in _outermost(phrases):
        if phrase.words[0].value in _OUTERMOST_BLOCKS:
            return "main"
        places = directives().get(_meant(phrase, "http"), {})
        if "main" not in places and ("http" in places or "server" in places):
            context = "http"
    return context


def enclosing_block(text: str) -> str:
    """Returns `server` or `location` if that block fits more of the directives than the outer context, or ""."""
    phrases = list(read_phrases(text))
    outermost, usual = list(_outermost(phrases)), outer_context(phrases)
    names = {phrase.words[0].value for phrase in outermost}
    lost_server_line = "listen" in names and sum(map(_change_of_depth, phrases)) < 0
    if lost_server_line or names & {"server", *_OUTERMOST_BLOCKS}:
        return ""

    def fitting(context: str) -> int:
        return sum(context in directives().get(_meant(phrase, context), ()) for phrase in outermost)

    best = max((usual, "server", "location"), key=fitting)
    return "" if best == usual else best


def _outermost(phrases: list[Phrase]) -> Iterator[Phrase]:
    depth = 0
    for phrase in phrases:
        if phrase.words and depth <= 0:
            yield phrase
        depth += _change_of_depth(phrase)


def _change_of_depth(phrase: Phrase) -> int:
    return (phrase.stop.value == "{") - (phrase.stop.value == "}")


def _meant(phrase: Phrase, context: str) -> str:
    """Returns the phrase's directive, or the directive of that context that it misspells, or ""."""
    name = phrase.words[0].value
    return name if name in directives() else meant_directive(name, context, phrase.stop.value == "{") or ""
