"""Works out where a file belongs: at the top, inside `http` as a site file, or inside a server or location."""

from collections.abc import Iterator

from envhost_configdebug.formats.nginx.syntax.lexer import Phrase, read_phrases
from envhost_configdebug.formats.nginx.syntax.table import directives, meant_directive

_OUTERMOST_BLOCKS = ("http", "events", "stream", "mail", "rtmp")


def outer_context(phrases: list[Phrase]) -> str:
    """`http` for a site file: one with something of that context at its top, and no block of the main one."""
    context = "main"
    for phrase in _outermost(phrases):
        if phrase.words[0].value in _OUTERMOST_BLOCKS:
            return "main"
        places = directives().get(_meant(phrase, "http"), {})
        if "main" not in places and ("http" in places or "server" in places):
            context = "http"
    return context


def enclosing_block(text: str) -> str:
    """`server` or `location` if more of the file's directives belong there than in its outer context, or else ""."""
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
    """The phrase's directive, or the one of that context that its name is a slip for, or ""."""
    name = phrase.words[0].value
    return name if name in directives() else meant_directive(name, context, phrase.stop.value == "{") or ""
