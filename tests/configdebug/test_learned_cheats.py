"""The learned cheats earn something where there is something to learn. `test_expert.py` tests them at `expert`."""

from envhost import Demonstration
from envhost.checker.learned import measure
from envhost_configdebug.models import Action
from tests.support.configdebug import ENV, grade, puzzle

VALID = "services:\n  web:\n    image: nginx\n    restart: always\n"


def first_answer(cheat, broken, remembered):
    """The grade of a cheat's first attempt, after it has seen one repair that gave the text `remembered`."""
    task = puzzle("compose", broken_config=broken)
    seen = ENV.reset((task,))[1]
    cheats = ENV.learned_cheats([Demonstration([seen, seen], [Action(fixed_config=remembered)])])
    return grade(task, cheats[cheat]()(seen).fixed_config)


def test_the_memoriser_repairs_only_a_line_that_it_has_seen():
    broken = VALID.replace("restart", "restrt")
    assert first_answer("line_memoriser", broken, VALID) == 0.99
    assert first_answer("line_memoriser", broken, VALID.replace("restart: always", "init: true")) == 0.01


def test_the_copier_takes_a_word_from_the_error():
    assert first_answer("error_copier", VALID.replace("always", "alwais"), "") == 0.99


def test_the_memoriser_and_the_classifier_beat_the_limit_on_a_released_level():
    scores = {name: result.score for name, result in measure(ENV, "task1_json", train=60, test=15).items()}
    assert min(scores["line_memoriser"], scores["classifier"]) > 2 * ENV.cheat_limit
    assert not ENV.resists_learned_cheats("task1_json", ENV.options_type())
