// Draws a run's points as curves.

import { draw } from "./charts.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { card } from "./parts.js";

const FIRST = ["reward", "safety", "kl", "entropy", "score", "loss"];
const BOOKKEEPING = ["tries", "under_way", "unanswered"];
const TITLES = new Map([
  ["kl", "KL divergence"],
  ["mistakes", "Unusable replies"],
]);
const MAX_CURVES = 16;
const MAX_POINTS = 400;
const SMOOTHED_FROM = 20;

const mean = (pairs, axis) => pairs.reduce((sum, pair) => sum + pair[axis], 0) / pairs.length;

/** Returns [step, value] pairs for each value's name. An all-zero curve is omitted unless it is a standard one. */
function curvesOf(run) {
  const curves = new Map();
  for (const [step, values] of [...run.points].sort(([a], [b]) => a - b)) {
    for (const [name, value] of Object.entries(values)) {
      if (!curves.has(name)) curves.set(name, []);
      if (value != null) curves.get(name).push([step, value]);
    }
  }
  const isTelling = (name, points) =>
    FIRST.includes(name) || name.startsWith("counts.") || points.some(([, value]) => value);
  return new Map(
    [...curves].filter(([name, points]) => points.length && !BOOKKEEPING.includes(name) && isTelling(name, points)),
  );
}

function thinned(points) {
  const size = Math.ceil(points.length / MAX_POINTS);
  const groups = Array.from({ length: Math.ceil(points.length / size) }, (_, index) =>
    points.slice(index * size, (index + 1) * size),
  );
  return groups.map((group) => [group.at(-1)[0], mean(group, 1)]);
}

/** A long curve is drawn faintly, under its moving mean over a tenth of its length. */
function linesOf(name, colour, all) {
  const points = thinned(all);
  if (points.length < SMOOTHED_FROM) return [{ name, colour, points }];
  const reach = Math.ceil(points.length / 20);
  const smooth = points.map(([step], index) => [
    step,
    mean(points.slice(Math.max(0, index - reach), index + reach + 1), 1),
  ]);
  return [
    { name, colour, points: smooth },
    { name, colour, points, faint: true },
  ];
}

const boxes = new Map();

/** Draws a chart for each value, with a line for each run. Returns the number of charts. */
export async function drawCurves(element, runs) {
  const curves = runs.map(curvesOf);
  const present = new Set(curves.flatMap((each) => [...each.keys()]));
  const names = [...new Set([...FIRST.filter((name) => present.has(name)), ...present])].slice(0, MAX_CURVES);
  const xTitle = [...new Set(runs.map((run) => (run.kind === "eval" ? "episode" : "update")))].join(" or ");
  for (const [position, name] of names.entries()) {
    const title = TITLES.get(name) ?? format.words(name.replace(/^counts\./, ""));
    if (!boxes.has(name)) {
      boxes.set(name, h("div", { class: "chart" }));
      element.insertBefore(
        card([title, h("small", {}, `by ${xTitle}`)], boxes.get(name)),
        element.children[position] ?? null,
      );
    }
    const lines = runs.flatMap((run, index) =>
      curves[index].has(name) ? linesOf(run.run_id, `series-${index}`, curves[index].get(name)) : [],
    );
    await draw(boxes.get(name), { title, lines });
  }
  return names.length;
}
