"""Whether the trainers learn: three seeds each, beside the untrained model and the best constant policy.

Run `python -m benchmarks.learning reinforce grpo ppo` for the results on `test`, and `scales` to compare GRPO's two
advantages on `validation`. Each takes minutes. A study that is stopped goes on from what is in `--out`.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from envhost import Client, Split
from envhost.client import Point
from envhost_agents.adapters import GymVectorEnv
from envhost_agents.evaluation.estimates import interval
from envhost_agents.training import Settings, plots, train
from harness.service import Service

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEEDS = (1, 2, 3)
REINFORCE = {
    "trainer": "reinforce", "env": "aegis", "adapt": "head", "depth": 4, "rank": 32, "learning_rate": 0.04,
    "entropy": 0.2, "updates": 300, "eval_episodes": 200,
}  # fmt: skip
GRPO = {"trainer": "grpo", "env": "cloudarena", "adapt": "head", "batch": 4, "updates": 25, "eval_episodes": 64}
PPO = {"n_steps": 32, "batch_size": 128, "learning_rate": 3e-3, "ent_coef": 0.01, "gamma": 0.9, "gae_lambda": 0.8}
PPO_ENVS, PPO_STEPS, PPO_EPISODES = 16, 12_288, 200


@dataclass(frozen=True)
class Played:
    """Each episode's reward and the mean score, with the curves of the training that came before."""

    rewards: list[float]
    score: float
    points: list[Point]


@dataclass(frozen=True)
class Study:
    client: Client
    out: Path
    split: Split

    def language_model(self, name: str, fields: dict[str, Any], **changes: Any) -> Played:
        def run() -> Played:
            usual = {"model": MODEL, "task": "triage", "eval_split": self.split, "checkpoint_every": 50}
            summary = train(self.client, Settings(**usual | fields | changes), self.out / name)
            assert summary.assessment and not summary.assessment.failed
            return Played(summary.assessment.rewards, summary.assessment.mean_score, summary.points)

        return self._once(name, run)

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
        """Chosen on the very episodes that it is scored on, which favours it."""

        def always(index: int) -> Callable[[], Played]:
            return lambda: self._play(env, task, episodes, lambda seen: [index] * episodes)

        played = {
            f"always {name}": self._once(f"{env}-{task}-{name}-{episodes}", always(index))
            for index, name in enumerate(self.client.env(env).choices)
        }
        return max(played.items(), key=lambda item: sum(item[1].rewards))

    def _play(self, env: str, task: str, episodes: int, act: Callable[[Any], Any]) -> Played:
        """Seeds 0 upwards, side by side. Only the first episode of each lane counts."""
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
    """Intervals are over episodes, which all policies share. The mean of seeds has one over the seeds too."""
    rows = dict([constant]) | others
    for name, runs in seeds.items():
        rows |= {f"{name}, seed {seed}": run for seed, run in zip(SEEDS, runs, strict=True)}
        means = [statistics.fmean(each) for each in zip(*(run.rewards for run in runs), strict=True)]
        rows[f"{name}, mean"] = Played(means, statistics.fmean(run.score for run in runs), [])
    print(f"\n{title}, {len(constant[1].rewards)} episodes\n")
    print("| Policy | Mean reward (95%) | Over the constant, paired (95%) | Mean score |\n|---|---|---|---|")
    for name, played in rows.items():
        gains = [ours - theirs for ours, theirs in zip(played.rewards, constant[1].rewards, strict=True)]
        gain = with_interval(gains) if any(gains) else ""
        print(f"| {name} | {with_interval(played.rewards)} | {gain} | {played.score:.2f} |")
    for name, runs in seeds.items():
        print(f"\n{name}, over seeds: {with_interval([statistics.fmean(run.rewards) for run in runs])}", flush=True)


def draw(path: Path, runs: list[Played], titles: dict[str, str] = plots.CURVES) -> None:
    plots.draw(path, {f"seed {seed}": run.points for seed, run in zip(SEEDS, runs, strict=True)}, titles)


def reinforce(study: Study) -> None:
    runs = [study.language_model(f"reinforce-{seed}", REINFORCE, seed=seed) for seed in SEEDS]
    others = {
        "untrained": study.language_model("reinforce-whole", REINFORCE, updates=0, depth=None),
        f"untrained, first {REINFORCE['depth']} layers": study.language_model("reinforce-cut", REINFORCE, updates=0),
    }
    constant = study.best_constant("aegis", "triage", REINFORCE["eval_episodes"])
    report(f"Aegis triage, {study.split}", constant, others, {"REINFORCE": runs})
    draw(study.out / "reinforce.png", runs)


def grpo(study: Study) -> None:
    runs = [study.language_model(f"grpo-{seed}", GRPO, seed=seed) for seed in SEEDS]
    others = {"untrained": study.language_model("grpo-untrained", GRPO, updates=0)}
    constant = study.best_constant("cloudarena", "triage", GRPO["eval_episodes"])
    report(f"CloudArena triage, {study.split}", constant, others, {"GRPO": runs})
    draw(study.out / "grpo.png", runs)


def scales(study: Study) -> None:
    """On Aegis, whose mistakes differ most in cost. It chooses a default, so it never reads `test`."""
    study = Study(study.client, study.out, "validation")
    fields = REINFORCE | {"trainer": "grpo", "updates": 25, "eval_episodes": 96}
    seeds = {
        f"scale {scale}": [
            study.language_model(f"scale-{scale}-{seed}", fields, scale=scale, seed=seed) for seed in SEEDS
        ]
        for scale in ("none", "std")
    }
    report(
        "GRPO on Aegis triage, validation", study.best_constant("aegis", "triage", fields["eval_episodes"]), {}, seeds
    )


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
    studies = {each.__name__: each for each in (reinforce, grpo, scales, ppo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--out", type=Path, default=Path("runs/learning"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder, ["aegis", "cloudarena"]) as service,
        Client(service.url) as client,
    ):
        for name in arguments.studies:
            studies[name](Study(client, arguments.out, arguments.split))


if __name__ == "__main__":
    main()
