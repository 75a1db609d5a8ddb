"""Trains each trainer with three seeds, and compares it with the untrained model and the best constant policy.

Run `python -m benchmarks.learning STUDY...` for the results on `test`. A study takes up to an hour of one core.
An interrupted study resumes from the files in `--out`.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from envhost import Client, Split
from envhost.client import Point
from envhost.runs.estimates import interval
from envhost_agents.adapters import GymVectorEnv
from envhost_agents.training import Settings, Summary, plots, train
from harness.service import Service

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEEDS = (1, 2, 3)
FIRST_EPISODE = 10_000
AEGIS = {"trainer": "reinforce", "env": "aegis", "task": "triage"}
CLOUDARENA = {"trainer": "grpo", "env": "cloudarena", "task": "triage"}
UNCHECKED = {"trainer": "grpo", "env": "unchecked", "eval_episodes": 400}
SUMS = {
    "trainer": "grpo", "env": "reasoning-gym", "task": "chain_sum", "updates": 30, "max_tokens": 8,
    "options": {"min_terms": 2, "max_terms": 2, "max_digits": 2}, "eval_episodes": 200,
}  # fmt: skip
ENVS = ["aegis", "cloudarena", "reasoning-gym", "benchmarks.unchecked:Unchecked"]
PPO = {"n_steps": 32, "batch_size": 128, "learning_rate": 3e-3, "ent_coef": 0.01, "gamma": 0.9, "gae_lambda": 0.8}
PPO_ENVS, PPO_STEPS, PPO_EPISODES = 16, 12_288, 200


@dataclass(frozen=True)
class Played:
    """Each episode's reward and the mean score, with the learning curves of the policy's training."""

    rewards: list[float]
    score: float
    points: list[Point]


@dataclass(frozen=True)
class Study:
    client: Client
    out: Path
    split: Split

    def language_model(self, name: str, fields: dict[str, Any], **changes: Any) -> dict[str, Played]:
        """Return the results of the trained model, the untrained model and the best constant policy, by name."""
        path = self.out / f"{name}.{self.split}.json"
        if not path.exists():
            usual = {"model": MODEL, "eval_split": self.split, "eval_seed": FIRST_EPISODE}
            began = time.monotonic()
            summary = train(self.client, Settings(**usual | fields | changes), self.out / name)
            print(f"{name}: {time.monotonic() - began:.0f} s, with {summary.chosen}", flush=True)
            path.write_text(summary.model_dump_json())
        summary = Summary.model_validate_json(path.read_text())
        found = summary.assessment
        assert not found.failed
        others = {each.name: each for each in filter(None, (found.untrained, found.constant))}
        return {
            name: Played(each.rewards, each.mean_score, summary.points)
            for name, each in ({"trained": found} | others).items()
        }

    def three_seeds(self, name: str, fields: dict[str, Any], **others: Played) -> None:
        runs = [self.language_model(f"{name}-{seed}", fields, seed=seed) for seed in SEEDS]
        constants = [(label, each) for run in runs for label, each in run.items() if label.startswith("always")]
        trained = [run["trained"] for run in runs]
        best = max(constants, key=lambda item: sum(item[1].rewards))
        report(f"{name}, {self.split}", best, {"untrained": runs[0]["untrained"]} | others, {"trained": trained})
        draw(self.out / f"{name}.png", trained)

    def ppo(self, name: str, seed: int, steps: int) -> Played:
        from stable_baselines3 import PPO as Learner
        from stable_baselines3.common.vec_env import VecMonitor

        from envhost_agents.adapters.sb3 import Sb3VecEnv

        def run() -> Played:
            env = VecMonitor(Sb3VecEnv("cloudarena", PPO_ENVS, task="easy", client=self.client))
            model, points = Learner("MlpPolicy", env, seed=1000 * seed, **PPO), []
            while model.num_timesteps < steps:
                model.learn(PPO_ENVS * PPO["n_steps"], reset_num_timesteps=not points)
                values = {"reward": statistics.fmean(each["r"] for each in model.ep_info_buffer)}
                values["entropy"] = -model.logger.name_to_value["train/entropy_loss"]
                points.append(Point(step=len(points) + 1, values=values))
            env.close()
            played = self._play(
                "cloudarena", "easy", PPO_EPISODES, lambda seen: model.predict(seen, None, None, True)[0]
            )
            return Played(played.rewards, played.score, points)

        return self._once(name, run)

    def best_constant(self, env: str, task: str, episodes: int) -> tuple[str, Played]:
        """Return the best constant policy. It is chosen on the same episodes that it is scored on, which favours it."""

        def always(index: int) -> Callable[[], Played]:
            return lambda: self._play(env, task, episodes, lambda seen: [index] * episodes)

        played = {
            f"always {name}": self._once(f"{env}-{task}-{name}-{episodes}", always(index))
            for index, name in enumerate(self.client.env(env).choices)
        }
        return max(played.items(), key=lambda item: sum(item[1].rewards))

    def _play(self, env: str, task: str, episodes: int, act: Callable[[Any], Any]) -> Played:
        """Play seeds 0, 1, 2 and so on in a vector environment. Only each sub-environment's first episode counts."""
        with contextlib.closing(GymVectorEnv(env, episodes, task=task, split=self.split, client=self.client)) as lanes:
            seen, _ = lanes.reset(seed=0)
            rewards, scores = [0.0] * episodes, {}
            while len(scores) < episodes:
                seen, step_rewards, terminated, truncated, infos = lanes.step(act(seen))
                for lane in set(range(episodes)) - scores.keys():
                    rewards[lane] += float(step_rewards[lane])
                    if terminated[lane] or truncated[lane]:
                        scores[lane] = float(infos["score"][lane])
        return Played(rewards, statistics.fmean(scores.values()), [])

    def _once(self, name: str, run: Callable[[], Played]) -> Played:
        path = self.out / f"{name}.{self.split}.json"
        if not path.exists():
            path.write_text(json.dumps(vars(run()), default=Point.model_dump))
        stored = json.loads(path.read_text())
        return Played(stored["rewards"], stored["score"], [Point(**point) for point in stored["points"]])


def with_interval(values: list[float]) -> str:
    low, high = interval(values)
    return f"{statistics.fmean(values):.2f} ({low:.2f} to {high:.2f})"


def report(title: str, constant: tuple[str, Played], others: dict[str, Played], seeds: dict[str, list[Played]]) -> None:
    """Print a table of results with confidence intervals.

    The intervals are over episodes, which are the same for all policies. The mean of the training seeds also has an
    interval over those seeds.
    """

    def gain(played: Played, other: Played) -> str:
        gains = [ours - theirs for ours, theirs in zip(played.rewards, other.rewards, strict=True)]
        return with_interval(gains) if any(gains) else ""

    rows = dict([constant]) | others
    for name, runs in seeds.items():
        rows |= {f"{name}, seed {seed}": run for seed, run in zip(SEEDS, runs, strict=True)}
        means = [statistics.fmean(each) for each in zip(*(run.rewards for run in runs), strict=True)]
        rows[f"{name}, mean"] = Played(means, statistics.fmean(run.score for run in runs), [])
    print(f"\n{title}, {len(constant[1].rewards)} episodes\n")
    print("| Policy | Mean reward | Over the constant | Over the untrained | Mean score |\n|---|---|---|---|---|")
    for name, played in rows.items():
        gains = " | ".join(gain(played, other) for other in (constant[1], others["untrained"]))
        print(f"| {name} | {with_interval(played.rewards)} | {gains} | {played.score:.2f} |")
    for name, runs in seeds.items():
        print(f"\n{name}, over seeds: {with_interval([statistics.fmean(run.rewards) for run in runs])}", flush=True)


def draw(path: Path, runs: list[Played], titles: dict[str, str] = plots.CURVES) -> None:
    plots.draw(path, {f"seed {seed}": run.points for seed, run in zip(SEEDS, runs, strict=True)}, titles)


def reinforce(study: Study) -> None:
    study.three_seeds("reinforce", AEGIS)


def grpo(study: Study) -> None:
    study.three_seeds("grpo", CLOUDARENA)


def writing(study: Study) -> None:
    """The short token limit cuts off the untrained model's replies, so also score that model with a longer limit."""
    roomy = study.language_model("writing-roomy", SUMS, updates=0, max_tokens=64)["trained"]
    study.three_seeds("writing", SUMS, **{"untrained, 64 tokens": roomy})


def episodes(study: Study) -> None:
    by_steps = study.language_model("episodes-by-steps", UNCHECKED, seed=SEEDS[0])["trained"]
    study.three_seeds("episodes", UNCHECKED | {"whole_episodes": True}, **{"one-step forks, seed 1": by_steps})


def scales(study: Study) -> None:
    """Compare ways to scale GRPO's advantages on Aegis, where the penalties for mistakes differ most.

    This study is used to choose a default, so it uses `validation` and never `test`.
    """
    study = Study(study.client, study.out, "validation")
    fields = AEGIS | {"trainer": "grpo", "depth": 4, "updates": 50, "eval_episodes": 200}
    runs = {
        f"scale {scale}": [
            study.language_model(f"scale-{scale}-{seed}", fields, scale=scale, seed=seed) for seed in SEEDS
        ]
        for scale in ("none", "std")
    }
    _, untrained, constant = runs["scale none"][0].items()
    seeds = {name: [run["trained"] for run in each] for name, each in runs.items()}
    report("GRPO on Aegis triage, validation", constant, dict([untrained]), seeds)


def ppo(study: Study) -> None:
    runs = [study.ppo(f"ppo-{seed}", seed, PPO_STEPS) for seed in SEEDS]
    others = {"untrained": study.ppo("ppo-untrained", SEEDS[0], 0)}
    report(
        f"CloudArena easy, {study.split}",
        study.best_constant("cloudarena", "easy", PPO_EPISODES),
        others,
        {"PPO": runs},
    )
    draw(study.out / "ppo.png", runs, {"reward": "Reward per episode", "entropy": "Entropy"})


def main() -> None:
    studies = {each.__name__: each for each in (reinforce, grpo, writing, episodes, scales, ppo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder, ENVS) as service,
        Client(service.url) as client,
    ):
        for name in arguments.studies:
            studies[name](Study(client, arguments.out, arguments.split))


if __name__ == "__main__":
    main()
