"""Checks the options and builds an episode's puzzles, from a seed or from a user's file."""

from envhost import InvalidOptions, Setup
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation.generated_files import generated_puzzle
from envhost_configdebug.generation.own_files import own_puzzle
from envhost_configdebug.models import Options
from envhost_configdebug.scoring.puzzle import Puzzle


def puzzles(setup: Setup[Options]) -> tuple[Puzzle, ...]:
    options = setup.options
    if setup.row and options.config is None and options.broken_config is None:
        drawn = {"config": setup.row["config"], "tolerate": True, "difficulty": options.difficulty or "expert"}
        options = options.model_copy(update=drawn)
    formats = [each for each in all_formats().values() if setup.task in (None, each.task_id)]
    if options.file_type is not None:
        if options.file_type not in all_formats():
            raise InvalidOptions("file_type", f"{options.file_type!r} is not one of {', '.join(all_formats())}")
        if options.file_type != formats[0].file_type:
            raise InvalidOptions("file_type", f"{setup.task} is a task on {formats[0].file_type} files")
    if options.config is None and options.broken_config is None:
        if options.file_schema is not None:
            raise InvalidOptions("schema", "a schema needs a file of your own, as config or broken_config")
        return tuple(
            generated_puzzle(each, setup.rng(each.task_id), options.difficulty or each.difficulty, setup.split)
            for each in formats
        )
    if options.config is not None and options.broken_config is not None:
        raise InvalidOptions("broken_config", "give either config or broken_config")
    if setup.task is None:
        raise InvalidOptions("file_type", f"say what kind of file this is: one of {', '.join(all_formats())}")
    return (own_puzzle(formats[0], options, setup.rng(formats[0].task_id)),)
