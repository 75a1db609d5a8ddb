"""Aggregates ended episodes: overall, by task or scenario, by group and over time.

docs/guides/evaluating/statistics.md describes the rules.
"""

import math
from typing import Any, Literal

from msgspec import UNSET, Raw, Struct, UnsetType

from envhost.errors import EnvhostError
from envhost_store.queries.totals import add_components

By = Literal["task", "scenario"]
Ranking = Literal["hardest", "easiest"]

MAX_GROUPS = 1_000_000
ENDINGS = ("finished", "truncated", "forfeited", "abandoned", "lost")
_MAX_PERIODS = 40
_SHORTEST_PERIOD = 16
_ROUNDING = 1e-9
"""Rewards that differ by less count as equal, because summing in another order can cause such a difference."""


class Ended(Struct, gc=False, order=True):
    """The fields of one episode that statistics use. `ending` is its status, or `forfeited`."""

    episode_id: str
    group_id: str
    env: str
    task: str | None
    split: str
    seed: int
    ending: str
    score: float | None
    success: bool | None
    reward: float
    last_step: int
    created_at: float
    updated_at: float
    components: dict[str, float | None]


class Groups(Struct):
    """Counts of groups by outcome. The first three are mutually exclusive, and `no_spread` is counted independently."""

    all_failed: int = 0
    mixed: int = 0
    all_solved: int = 0
    no_spread: int = 0


class Figures(Struct, kw_only=True, gc=False):
    """Counts and means. The means cover the `played` episodes: those that the environment ended, and forfeited ones."""

    episodes: int
    played: int
    mean_score: float | None
    success_rate: float | None
    mean_reward: float | None
    mean_steps: float | None


class Row(Figures, kw_only=True):
    """The figures of a task or a scenario. `episode_id` is the id of its first episode."""

    env: str
    task: str | None
    split: str | UnsetType = UNSET
    seed: int | UnsetType = UNSET
    options: Raw | UnsetType = UNSET
    episode_id: str


class Period(Figures, kw_only=True):
    began_at: float
    endings: dict[str, int]
    reward_components: dict[str, float]
    groups: Groups
    group_count: int


class Statistics(Figures, kw_only=True):
    endings: dict[str, int]
    groups: Groups
    group_count: int
    rows: list[Row]
    row_count: int
    timeline: list[Period]
    uncounted: int = 0
    """The number of episodes that may match, but that a worker has not yet archived or summed."""


class _Sums(Struct, gc=False):
    """Running sums over some episodes. A score or a verdict may be missing, so each has its own count."""

    episodes: int = 0
    played: int = 0
    forfeited: int = 0
    scored: int = 0
    judged: int = 0
    solved: int = 0
    steps: int = 0
    score: float = 0.0
    reward: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf

    def include(self, other: "_Sums") -> None:
        self.episodes += other.episodes
        self.played += other.played
        self.forfeited += other.forfeited
        self.scored += other.scored
        self.judged += other.judged
        self.solved += other.solved
        self.steps += other.steps
        self.score += other.score
        self.reward += other.reward
        if other.lowest < self.lowest:
            self.lowest = other.lowest
        if other.highest > self.highest:
            self.highest = other.highest

    def figures(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "played": self.played,
            "mean_score": self.score / self.scored if self.scored > self.forfeited or self._all_gave_up else None,
            "success_rate": self.solved / self.judged if self._has_verdict else None,
            "mean_reward": self.reward / self.played if self.played else None,
            "mean_steps": self.steps / self.played if self.played else None,
        }

    @property
    def _all_gave_up(self) -> bool:
        return 0 < self.forfeited == self.played

    @property
    def _has_verdict(self) -> bool:
        """Whether a pass rate is meaningful. If the environment gives no verdicts, some forfeits must not make it 0."""
        return self.judged > self.forfeited or self._all_gave_up

    def count_as_group(self, groups: Groups) -> bool:
        if self.played < 2:
            return False
        if self._has_verdict:
            groups.all_failed += self.solved == 0
            groups.mixed += 0 < self.solved < self.judged
            groups.all_solved += self.solved == self.judged
        # A trainer penalises a forfeit, so a group with both forfeited and completed episodes has a spread.
        is_even = math.isclose(self.lowest, self.highest, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
        groups.no_spread += is_even and self.forfeited in (0, self.played)
        return True


def _sums_of(episode: Ended) -> _Sums:
    if episode.ending in ("abandoned", "lost"):
        return _Sums(1)
    gave_up, score, success, reward = episode.ending == "forfeited", episode.score, episode.success, episode.reward
    scored, judged = gave_up or score is not None, gave_up or success is not None
    return _Sums(1, 1, gave_up, scored, judged, bool(success), episode.last_step, score or 0.0, reward, reward, reward)


class _Period:
    def __init__(self, began_at: float) -> None:
        self.began_at = began_at
        self.sums = _Sums()
        self.endings = dict.fromkeys(ENDINGS, 0)
        self.components: dict[str, float] = {}
        self.groups = Groups()
        self.group_count = 0

    def finished(self) -> Period:
        means = {name: total / self.sums.played for name, total in self.components.items()}
        return Period(
            **self.sums.figures(),
            began_at=self.began_at,
            endings=self.endings,
            reward_components=means,
            groups=self.groups,
            group_count=self.group_count,
        )


class _Group(Struct, gc=False):
    """The episodes of one scenario. In the timeline, a scenario counts once for each time that a trainer visits it."""

    env: str
    task: str | None
    split: str
    seed: int
    episode_id: str
    sums: _Sums
    visit: _Sums
    visit_began: int
    """The index of the current visit's first episode."""
    first_ended_at: float
    """When that first episode ended. Any episode that began before then belongs to the same visit."""


class Tally:
    """Accumulates statistics. Add about `expected` episodes, oldest first, and then call `finish`."""

    def __init__(self, expected: int) -> None:
        self._period_size = max(_SHORTEST_PERIOD, math.ceil(expected / _MAX_PERIODS))
        self._periods: list[_Period] = []
        self._groups: dict[str, _Group] = {}
        self._names: dict[Any, Any] = {}
        self._count = 0

    def add(self, episode: Ended) -> None:
        if self._count % self._period_size == 0:
            self._periods.append(_Period(episode.created_at))
        period, sums = self._periods[-1], _sums_of(episode)
        period.sums.include(sums)
        period.endings[episode.ending] += 1
        if sums.played:
            add_components(period.components, episode.components)
        self._add_to_group(episode, sums)
        self._count += 1

    def _add_to_group(self, episode: Ended, sums: _Sums) -> None:
        group = self._groups.get(episode.group_id) or self._new_group(episode)
        is_later = self._count - group.visit_began >= self._period_size and episode.created_at > group.first_ended_at
        if is_later and group.visit.played >= 2:
            self._end_visit(group)
            group.visit_began, group.first_ended_at = self._count, episode.updated_at
        group.visit.include(sums)

    def _new_group(self, episode: Ended) -> _Group:
        if len(self._groups) >= MAX_GROUPS:
            message = f"these episodes have over {MAX_GROUPS:,} scenarios; select fewer, such as those of one run"
            raise EnvhostError("invalid", message)
        env, task, split = (self._names.setdefault(each, each) for each in (episode.env, episode.task, episode.split))
        began = self._count, episode.updated_at
        group = _Group(env, task, split, episode.seed, episode.episode_id, _Sums(), _Sums(), *began)
        self._groups[episode.group_id] = group
        return group

    def _end_visit(self, group: _Group) -> None:
        period = self._periods[group.visit_began // self._period_size]
        period.group_count += group.visit.count_as_group(period.groups)
        group.sums.include(group.visit)
        group.visit = _Sums()

    def finish(self, by: By, ranking: Ranking, max_rows: int) -> Statistics:
        total, groups, group_count = _Sums(), Groups(), 0
        for group in self._groups.values():
            self._end_visit(group)
            group_count += group.sums.count_as_group(groups)
        for period in self._periods:
            total.include(period.sums)
        subjects = list(self._groups.values()) if by == "scenario" else self._tasks()
        subjects.sort(key=lambda each: _difficulty(each.sums, ranking))
        return Statistics(
            **total.figures(),
            endings={ending: sum(period.endings[ending] for period in self._periods) for ending in ENDINGS},
            groups=groups,
            group_count=group_count,
            rows=[_row_of(each, by) for each in subjects[:max_rows]],
            row_count=len(subjects),
            timeline=[period.finished() for period in self._periods],
        )

    def _tasks(self) -> list[_Group]:
        """Merge each task's groups into its first group, and return those."""
        tasks: dict[tuple[str, str | None], _Group] = {}
        for group in self._groups.values():
            if (first := tasks.setdefault((group.env, group.task), group)) is not group:
                first.sums.include(group.sums)
        return list(tasks.values())


def _difficulty(sums: _Sums, ranking: Ranking) -> tuple[float, ...]:
    """Return a sort key: pass rate, score, reward, and then the most played first. Missing values sort last."""
    figures, sign = sums.figures(), 1 if ranking == "hardest" else -1
    means = (figures[name] for name in ("success_rate", "mean_score", "mean_reward"))
    return *(math.inf if mean is None else sign * mean for mean in means), -sums.played


def _row_of(group: _Group, by: By) -> Row:
    row = Row(**group.sums.figures(), env=group.env, task=group.task, episode_id=group.episode_id)
    if by == "scenario":
        row.split, row.seed = group.split, group.seed
    return row
