"""The `context` option, which supplies the files that accompany a user's file."""

from collections.abc import Mapping

from envhost import InvalidOptions
from envhost_configdebug.common.base import MAX_BYTES, AnyFormat, Declarations, ParseError
from envhost_configdebug.files.reading import normalise

MAX_FILES = 500
MAX_TOTAL_BYTES = 1024 * 1024
LONGEST_NAME = 255


def with_context(format: AnyFormat, files: Mapping[str, str]) -> AnyFormat:
    """Returns a copy of the format that knows these files. Their names are only compared, and never opened."""
    sizes = {name: len(text.encode(errors="replace")) for name, text in files.items()}
    if len(files) > MAX_FILES or sum(sizes.values()) > MAX_TOTAL_BYTES:
        raise InvalidOptions("context", f"it has more than {MAX_FILES} files, or {MAX_TOTAL_BYTES >> 20} MiB of them")
    for name, size in sizes.items():
        if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
            raise InvalidOptions("context", f"a file's name must have 1 to {LONGEST_NAME} printable characters")
        if size > MAX_BYTES:
            raise InvalidOptions("context", f"{name} is too large: the limit is {MAX_BYTES // 1024} KiB")
    texts = {name: normalise(files[name]) for name in sorted(files)}
    return format.beside({name: _declarations(format, name, text) for name, text in texts.items()}, texts)


def _declarations(format: AnyFormat, name: str, text: str) -> Declarations:
    try:
        return {what: list(dict.fromkeys(names)) for what, names in format.declarations_in(name, text).items() if names}
    except ParseError as error:
        raise InvalidOptions("context", f"{name} cannot be read: line {error.finding.line}: {error}") from None
    except ValueError as error:
        raise InvalidOptions("context", str(error)) from None
