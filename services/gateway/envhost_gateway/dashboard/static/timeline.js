// The charts of a selection's statistics over time.

import { draw } from "./charts.js";
import { $ } from "./dom.js";
import * as format from "./format.js";

const MAX_COMPONENTS = 5;
export const KINDS_OF_GROUP = [
  ["all_failed", "All failed", "bad"],
  ["mixed", "Mixed", "series-0"],
  ["all_solved", "All solved", "good"],
  ["no_spread", "No spread in reward", "text"],
];
const UNFINISHED = [
  ["forfeited", "bad"],
  ["truncated", "series-1"],
  ["abandoned", "series-4"],
  ["lost", "series-5"],
];

/** The largest reward components. A component counts as 0 in a period in which it never occurred. */
function componentLines(timeline, line) {
  const weights = new Map();
  for (const [name, mean] of timeline.flatMap((period) => Object.entries(period.reward_components)))
    weights.set(name, (weights.get(name) ?? 0) + Math.abs(mean));
  const names = [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a));
  const sum = (some) => (period) =>
    period.played
      ? Object.entries(period.reward_components).reduce(
          (total, [name, mean]) => total + (some.includes(name) ? mean : 0),
          0,
        )
      : null;
  const shown = names.length > MAX_COMPONENTS ? names.slice(0, MAX_COMPONENTS - 1) : names;
  const others = names.slice(shown.length);
  const lines = shown.map((name, index) => line(name, sum([name]), `series-${index}`));
  return others.length ? [...lines, line(`${others.length} others`, sum(others), "series-4")] : lines;
}

export function drawTimeline({ timeline, episodes }) {
  let count = 0;
  const ends = timeline.map((period) => (count += period.episodes));
  const line = (name, value, colour) => ({ name, colour, points: timeline.map((each, at) => [ends[at], value(each)]) });
  const began = (end) => format.moment(timeline[ends.indexOf(end)].began_at);
  const axes = {
    xTitle: "episodes so far",
    range: [0, episodes],
    point: (end) => `Up to episode ${format.number(end)}, from ${began(end)}`,
  };
  const shares = { ...axes, y: format.percent, fromZero: true, legend: true };
  const groups = KINDS_OF_GROUP.map(([kind, name, colour]) => ({
    ...line(name, (period) => (period.group_count ? period.groups[kind] / period.group_count : null), colour),
    dashed: kind === "no_spread",
  }));
  const passing = [
    line("Pass rate", (each) => each.success_rate, "good"),
    line("Score", (each) => each.mean_score, "series-0"),
  ];
  const rewards = [line("Total", (each) => each.mean_reward, "text"), ...componentLines(timeline, line)];
  const failures = UNFINISHED.map(([name, colour]) =>
    line(format.words(name), (each) => each.endings[name] / each.episodes, colour),
  );
  return Promise.all([
    draw($("group-shares"), { ...shares, title: "Shares of groups", lines: groups, top: 1 }),
    draw($("passing"), { ...shares, title: "Pass rate and score", lines: passing, top: 1 }),
    draw($("rewards"), { ...axes, title: "Reward", lines: rewards, legend: true }),
    draw($("lengths"), { ...axes, title: "Length", lines: [line("Steps", (each) => each.mean_steps)], fromZero: true }),
    draw($("failures"), { ...shares, title: "Episodes that did not finish", lines: failures }),
  ]);
}
