"""Candidate repairs for nginx errors whose cause is not on the reported line."""

from collections.abc import Iterator, Sequence

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.nginx.expert.faults import swapped, with_arguments_swapped
from envhost_configdebug.formats.nginx.expert.routing import own
from envhost_configdebug.formats.nginx.expert.rules import unmet
from envhost_configdebug.formats.nginx.syntax.tree import Config


def guesses(config: Config, finding: Finding, requirements: Hints) -> Iterator[Sequence[Edit]]:
    """Tries the requirements' repairs first, because they decide which of two conflicting lines is wrong."""
    for each in unmet(config, requirements):
        yield from each.data
    for directive in config.directives:
        if directive.name == "map" and len(directive.args) == 2:
            if any(f'"{value[1:]}" variable' in finding.message for value in directive.values):
                yield with_arguments_swapped(config.text, directive)
        elif directive.name == "access_log" and directive.line == finding.line and directive.parent:
            formats = (each for each in own(directive.parent, "log_format") if each.values[:1] == directive.values[1:2])
            yield from (swapped(config.text, directive, each) for each in formats)
