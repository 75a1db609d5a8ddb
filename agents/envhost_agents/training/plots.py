"""Draws curves to a PNG file."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from envhost.client import Point

CURVES = {
    "reward": "Reward per step",
    "safety": "Harm per step",
    "kl": "KL from the untrained model",
    "entropy": "Entropy",
    "answer_reward": "Agreement with the answers (F1)",
}
SMOOTHED_SHARE = 0.1


def draw(path: Path, runs: Mapping[str, Sequence[Point]], titles: Mapping[str, str] = CURVES) -> None:
    """Draw a panel for each of `titles` that has values. Each run is a faint raw line and a moving average."""
    names = [name for name in titles if any(name in point.values for points in runs.values() for point in points)]
    if not names:
        return
    figure = Figure(figsize=(3.2 * len(names), 2.6), layout="constrained")
    for name, panel in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for label, points in runs.items():
            curve = {point.step: value for point in points if (value := point.values.get(name)) is not None}
            (line,) = panel.plot(list(curve), _smoothed(list(curve.values())), label=label)
            panel.plot(list(curve), list(curve.values()), color=line.get_color(), alpha=0.15, linewidth=0.8)
        panel.set_title(titles[name], fontsize=10)
        panel.set_xlabel("update")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if len(runs) > 1:
        figure.axes[0].legend(fontsize=8)
    figure.savefig(path, dpi=80)


def _smoothed(values: list[float]) -> list[float]:
    window = max(1, round(len(values) * SMOOTHED_SHARE))
    return [statistics.fmean(values[max(0, end - window) : end]) for end in range(1, len(values) + 1)]
