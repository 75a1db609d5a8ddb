"""Compares what a tutorial shows with the files that it builds and the output that it produces."""

from tests.manual.blocks import RUN, find


def excerpts(page, *beginnings):
    """The page's Python blocks that begin so. The caller must find each in a file that it runs."""
    found = find(page, "python", beginnings)
    RUN.update(found)
    return [each.text for each in found]


def is_shown(page, printed):
    """Whether one of the page's output blocks is how the printed text ends."""
    return any(printed.endswith(each.text) for each in find(page, "text"))
