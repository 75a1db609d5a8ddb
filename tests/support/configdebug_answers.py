"""Grades an answer as an episode does, with prose around the file and equivalent spellings allowed."""

import functools
import random
from dataclasses import replace

from envhost_configdebug.files.reading import read
from envhost_configdebug.generation.injection import inject
from envhost_configdebug.models import Action
from envhost_configdebug.scoring.puzzle import Puzzle
from tests.support.configdebug import ENV, FORMATS


def attempt(task, answer):
    return ENV.step((task,), ENV.reset((task,))[0], Action(fixed_config=answer))[1]


def paid(task, answer):
    return attempt(task, answer).metadata["grade"]


@functools.cache
def with_fault(file_type, valid, kind=None):
    """The puzzle for a valid file with one fault, of the named kind or of any easy one."""
    format = FORMATS[file_type]
    kinds = [replace(each, level="easy") for each in format.fault_kinds if each.name == kind] if kind else None
    injected = inject(format, read(format, valid), random.Random(0), "easy", kinds)
    return Puzzle(format, None, "easy", "", injected.broken.text, "", injected.key)
