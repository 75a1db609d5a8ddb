// Line and bar charts, drawn by Chart.js in the page's colours.

import { h, library } from "./dom.js";
import * as format from "./format.js";

const COLOURS = 6;
const charts = new Map();
const variable = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/**
 * Draws a chart in `box`, or updates the one that is there. Each line has a `name` and `points`, which are pairs of x
 * and y. It may have a `colour` (a CSS variable), and may be `faint` or `dashed`. `x` and `y` format the axes' values,
 * and `point` formats a tooltip's title. `range` sets the limits of x, `xStep` the distance between its ticks, and
 * `top` the upper limit of y.
 */
export async function draw(box, chart) {
  await library("chart.js");
  for (const [other, drawn] of charts) {
    if (!other.isConnected) {
      drawn.instance.destroy();
      charts.delete(other);
    }
  }
  if (!box.isConnected) return;
  let instance = charts.get(box)?.instance;
  if (instance) {
    Object.assign(instance, { data: data(chart), options: options(chart) });
    instance.update();
  } else {
    const canvas = box.appendChild(h("canvas", { role: "img" }));
    instance = new Chart(canvas, { type: chart.bars ? "bar" : "line", data: data(chart), options: options(chart) });
  }
  instance.canvas.setAttribute("aria-label", describe(chart));
  charts.set(box, { instance, chart });
}

addEventListener("themechange", () => charts.forEach(({ chart }, box) => draw(box, chart)));

function describe({ title, lines, y = format.about }) {
  const latest = (line) => `${line.name}, latest ${y(line.points.findLast(([, value]) => value != null)?.[1])}`;
  return `${title}: ${
    lines
      .filter((line) => !line.faint)
      .map(latest)
      .join("; ") || "no data"
  }`;
}

function data({ lines, bars, stacked }) {
  const dataset = (line, index) => {
    const colour = variable(line.colour ?? `series-${index % COLOURS}`);
    const isAlone = ({ dataIndex: at }) => line.points[at - 1]?.[1] == null && line.points[at + 1]?.[1] == null;
    return {
      label: line.name,
      data: line.points.map(([x, y]) => ({ x, y })),
      borderColor: line.faint ? `${colour}40` : colour,
      backgroundColor: stacked && !bars ? `${colour}30` : colour,
      borderWidth: bars ? 0 : line.faint ? 1 : 1.8,
      borderDash: line.dashed ? [5, 4] : [],
      order: line.dashed ? -1 : 0,
      clip: 4,
      pointRadius: (point) => (isAlone(point) ? 2 : 0),
      fill: stacked && "stack",
    };
  };
  return { datasets: lines.map(dataset) };
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => ({ value: (first + index) * step }));
}

function options({
  lines,
  stacked,
  bars,
  range = [],
  xTitle,
  x = format.number,
  y = format.about,
  fromZero,
  xStep,
  top,
  point = x,
  legend,
  yTitle,
}) {
  const font = { family: variable("sans"), size: 11 };
  const text = { color: variable("muted"), font };
  const isDrawn = (index) => !lines[index]?.faint;
  const swatch = (chart) =>
    Chart.defaults.plugins.legend.labels
      .generateLabels(chart)
      .map((each) => ({ ...each, fillStyle: each.strokeStyle, lineDash: [] }));
  return {
    animation: false,
    maintainAspectRatio: false,
    parsing: false,
    interaction: { mode: "nearest", axis: "x", intersect: false },
    scales: {
      x: {
        type: "linear",
        stacked: bars,
        offset: false,
        min: range[0],
        max: range[1],
        bounds: "data",
        grid: { display: false },
        border: { color: variable("edge") },
        title: { display: Boolean(xTitle), text: xTitle, padding: 0, ...text },
        ticks: { ...text, maxRotation: 0, maxTicksLimit: 8, precision: 0, callback: x },
        afterBuildTicks: (axis) => xStep && (axis.ticks = multiples(xStep, axis.min, axis.max)),
      },
      y: {
        stacked,
        beginAtZero: fromZero,
        max: top,
        grid: { color: variable("line"), drawTicks: false },
        border: { display: false },
        title: { display: Boolean(yTitle), text: yTitle, padding: 0, ...text },
        ticks: { ...text, padding: 6, maxTicksLimit: 5, precision: bars ? 0 : undefined, callback: y },
      },
    },
    plugins: {
      legend: {
        display: legend || stacked || lines.filter((line) => !line.faint).length > 1,
        position: "bottom",
        align: "start",
        labels: {
          ...text,
          boxWidth: 8,
          boxHeight: 8,
          generateLabels: swatch,
          filter: (item) => isDrawn(item.datasetIndex),
        },
      },
      tooltip: {
        filter: (item) => isDrawn(item.datasetIndex),
        callbacks: {
          title: ([item]) => (item ? point(item.parsed.x) : ""),
          label: (item) => `${item.dataset.label}: ${y(item.parsed.y)}`,
        },
      },
    },
  };
}
