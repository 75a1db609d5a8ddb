"""Compares what a chaos round left in the archive with what its players were told, and with a replay."""

from collections.abc import Iterator

from envhost.local import make_setup
from harness.chaos import Json, Round, told
from harness.counter import Counter
from harness.waiting import Action


def faults(record: Round) -> Iterator[str]:
    """Where the archive differs from what the players were told, or from a replay in this process."""
    for episode_id in record.kept.keys() - record.played.keys():
        yield f"{episode_id} is stored, and nobody was told of it"
    for episode_id, played in record.played.items():
        kept = record.kept.get(episode_id)
        if kept is None:
            yield f"{episode_id} is missing"
        elif (steps := list(map(told, kept["steps"]))) != played.steps:
            yield f"{episode_id} has other steps than were acknowledged"
        elif steps != _replay(kept):
            yield f"{episode_id} differs from its replay"
        elif kept["status"] != ("finished" if played.done else "abandoned"):
            yield f"{episode_id} is {kept['status']}"
        elif played.done and [grade["value"] for grade in kept["grades"]] != [1] * len(played.reset["graders"]):
            yield f"{episode_id} has the grades {kept['grades']}"


def _replay(episode: Json) -> list[Json]:
    """The plain counter replays the episode, because waiting changes no outcome."""
    env = Counter()
    scenario = env.scenario(make_setup(env, seed=episode["seed"], options={"goal": episode["options"]["goal"]}))
    state, observation = env.reset(scenario)
    steps: list[Json] = [{"step": 0, "action": None, "observation": observation.model_dump(), "reward": None}]
    for action in (step["action"] for step in episode["steps"][1:]):
        state, outcome = env.step(scenario, state, Action.model_validate(action))
        shown = outcome.observation.model_dump()
        steps.append({"step": len(steps), "action": action, "observation": shown, "reward": outcome.reward})
    return steps
