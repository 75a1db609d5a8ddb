"""What the tests of the `expert` formats that are built from plans share."""

import random
from dataclasses import replace

from envhost_configdebug.common.text import apply
from envhost_configdebug.files.reading import MeteredReader, read
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.generation.injection import inject


def changed(text, changes):
    """The text with each key of `changes`, which must stand in it once, replaced by its value."""
    for old, new in changes.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def oracle_repair(format, text):
    return repair_steps(MeteredReader(format), read(format, text), {})[-1].text


def every_fault(format, valid):
    """Each fault that the format offers for a file, with its kind."""
    tree = format.parse(valid)
    return [(kind, fault) for kind in format.expert_kinds for fault in kind.inject(valid, tree, random.Random(0))]


def paid(format, valid, broken, answer):
    """The grade of an answer, for the one fault that turns `valid` into `broken`."""
    kind, fault = next(each for each in every_fault(format, valid) if apply(valid, each[1].edits) == broken)
    only = replace(kind, inject=lambda *_: [fault])
    task = inject(format, read(format, valid), random.Random(0), "easy", kinds=(), first=[only])
    return task.key.grade(read(format, answer)).value
