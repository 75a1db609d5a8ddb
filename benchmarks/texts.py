"""Measures how much text a model reads in an episode, with whole observations and with only their new parts.

Run `python -m benchmarks.texts`.
"""

import itertools
import random
import statistics

from envhost import play
from envhost.discovery import load_environment

SEEDS = range(20)
EPISODES = (("aegis", "hard", "oracle"), ("cloudarena", "hard", "oracle"), ("configdebug", None, "random"))
"""ConfigDebug uses a random policy, because its oracle fixes each file at once and would see no repeated text."""


def main() -> None:
    for name, task, player in EPISODES:
        env, lengths = load_environment(name), []
        for seed in SEEDS:
            policy = env.oracle() if player == "oracle" else env.cheats(random.Random(seed))[player]
            rollout = play(env, policy, task, seed=seed)
            shown = [rollout.first_observation, *(outcome.observation for outcome in rollout.outcomes)]
            news = [env.text(shown[0]), *itertools.starmap(env.text_since, itertools.pairwise(shown))]
            lengths.append((sum(len(env.text(each)) for each in shown), sum(map(len, news))))
        whole, new = map(statistics.fmean, zip(*lengths, strict=True))
        print(f"{name}, {task or 'all tasks'}, {player}: {whole:,.0f} characters, or {new:,.0f} ({new / whole:.0%})")


if __name__ == "__main__":
    main()
