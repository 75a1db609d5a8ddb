"""A conversation with only what is new is shorter, and still holds all that the whole texts say."""

import itertools
import random

import pytest

from envhost import play
from envhost.discovery import load_environment

AEGIS, CLOUDARENA, CONFIGDEBUG = map(load_environment, ("aegis", "cloudarena", "configdebug"))
RULES = "Rules retrieved (not all apply):"


def conversation(env, policy, task, seed=0):
    """Each observation, its whole text, and its text in a kept conversation."""
    rollout = play(env, policy, task, seed=seed)
    shown = [rollout.first_observation, *(outcome.observation for outcome in rollout.outcomes)]
    news = [env.text(shown[0]), *itertools.starmap(env.text_since, itertools.pairwise(shown))]
    return shown, [env.text(each) for each in shown], news


def clumsy(seed):
    """Repeats look-ups, mistakes targets, and runs out of both."""
    rng = random.Random(seed)
    return lambda _: {
        "action_type": rng.choice(["FLAG", *["REQUEST_INFO"] * 8]),
        "topic": rng.choice(["customer_file", "history", "regulation"]),
        "target_id": rng.choice([None, None, "A-NOBODY"]),
    }


def read_as_a_model_would(news):
    """Rebuild the whole text of each Aegis observation from nothing but the messages so far."""
    policy, rules, case = [], {}, []
    for message in news[:-1]:
        *lines, budget = message.splitlines()
        feedback = [lines.pop(0)] if lines and lines[0].startswith(("Right", "Wrong", "Undecided", "Mistake")) else []
        if RULES in lines:
            start = lines.index(RULES)
            if lines[:start] != ["Next case. The bank policy is the same."]:
                policy = lines[:start]
            lines, case = lines[start:], []
        for line in lines:
            title = line.partition(": ")[0]
            case.append(rules[title] if line.endswith(": as above.") else line)
            rules[title] = case[-1]
        yield "\n".join([*feedback, *policy, *case, budget])
    yield news[-1]


@pytest.mark.parametrize("seed", range(3))
def test_an_aegis_hard_episode_shrinks_to_under_a_fifth(seed):
    _, whole, news = conversation(AEGIS, AEGIS.oracle(), "hard", seed)
    assert sum(map(len, news)) <= sum(map(len, whole)) / 5


@pytest.mark.parametrize("task", ["easy", "medium", "hard"])
def test_every_whole_text_of_aegis_can_be_rebuilt_from_the_kept_conversation(task):
    for policy in (AEGIS.oracle(), clumsy(task)):
        _, whole, news = conversation(AEGIS, policy, task)
        assert list(read_as_a_model_would(news)) == whole


def test_aegis_answers_a_repeated_look_up_and_a_mistake():
    actions = iter([*[{"action_type": "REQUEST_INFO"}] * 2, {"action_type": "FLAG", "target_id": "A-NOBODY"}])
    _, _, news = conversation(AEGIS, lambda _: next(actions, {"action_type": "FLAG"}), "hard")
    first, again, mistake = (each.splitlines() for each in news[1:4])
    assert first[0].startswith("Look-up customer_file") and first[:-1] == again[:-1]
    assert mistake[0].startswith("Mistake: 'A-NOBODY'") and mistake[1:] == ["Look-ups left: 6. Cases left: 10."]


def test_aegis_shows_the_whole_case_after_an_observation_of_another_episode():
    ours, theirs = (conversation(AEGIS, AEGIS.oracle(), "hard", seed)[0] for seed in (0, 1))
    text, whole = AEGIS.text_since(theirs[1], ours[2]), AEGIS.text(ours[2])
    assert text.endswith(whole[whole.index("\nAccount ") :])


@pytest.mark.parametrize("player", ["oracle", "random", "check_and_ignore"])
def test_cloudarena_says_each_line_about_a_resource_once_while_it_is_under_review(player):
    policy = CLOUDARENA.oracle() if player == "oracle" else CLOUDARENA.cheats(random.Random(0))[player]
    shown, whole, news = conversation(CLOUDARENA, policy, "medium")
    for resource, steps in itertools.groupby(range(len(shown)), lambda step: shown[step].under_review):
        known = set()
        for step in steps:
            assert (f"\n{resource}, as above." in news[step]) == bool(known)
            known |= set(news[step].splitlines())
            assert set(whole[step].splitlines()) <= known
    assert sum(map(len, news)) < sum(map(len, whole))


def test_configdebug_shows_each_file_once_and_the_feedback_every_time():
    shown, whole, news = conversation(CONFIGDEBUG, lambda _: {"fixed_config": ""}, None)
    for step, observation in enumerate(shown):
        is_new_file = step == 0 or observation.task_id != shown[step - 1].task_id
        feedback = whole[step][whole[step].rindex("\n\nFaults: ") :]
        assert news[step] == (whole[step] if is_new_file else f"The file to repair is the same.{feedback}")
