// The graph widget: boxes in columns, with the arrows running from left to right. Unconnected parts stand apart.

import { h, svg } from "../dom.js";

const [LETTER, PADDING, HEIGHT, GAP_X, GAP_Y] = [7.4, 14, 30, 40, 10];
const LONGEST_LABEL = 28;
const LONE_IN_A_ROW = 3;
const SMALLEST_SCALE = 0.6; // A wide graph shrinks to fit its card, and scrolls once its labels would be too small.
const TONES = ["good", "warning", "bad"];

export function graph({ title, nodes, edges }) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const arrows = edges.filter(([tail, head]) => tail !== head && byId.has(tail) && byId.has(head));
  const places = measure(layOut([...byId.keys()], arrows), byId);
  const width = Math.max(0, ...[...places.values()].map((place) => place.x + place.width)) + 2;
  const height = Math.max(0, ...[...places.values()].map((place) => place.y + HEIGHT)) + 2;
  const tip = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7, orient: "auto" };
  const told = arrows.map(([tail, head]) => `${byId.get(tail).label} to ${byId.get(head).label}`).join("; ");
  const picture = svg(
    "svg",
    {
      class: "graph",
      width,
      height,
      viewBox: `-1 -1 ${width} ${height}`,
      role: "img",
      "aria-label": `${title}: ${told}`,
    },
    svg("marker", tip, svg("path", { d: "M0 0L8 4L0 8z" })),
    arrows.map(([tail, head]) => arrow(places.get(tail), places.get(head))),
    [...byId.values()].map((node) => box(node, places.get(node.id))),
  );
  picture.style.minWidth = `${width * SMALLEST_SCALE}px`;
  return h("div", { class: "scroll", tabindex: 0 }, picture);
}

const shortened = (label) => (label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label);

/** Each node's x, y and width. A column is as wide as its longest label needs. */
function measure(cells, byId) {
  const widths = [];
  for (const [id, [across]] of cells) {
    widths[across] = Math.max(widths[across] ?? 0, Math.ceil(shortened(byId.get(id).label).length * LETTER + PADDING));
  }
  const left = (across) => widths.slice(0, across).reduce((sum, width) => sum + width + GAP_X, 0);
  const place = ([across, down]) => ({ x: left(across), y: down * (HEIGHT + GAP_Y), width: widths[across] });
  return new Map([...cells].map(([id, cell]) => [id, place(cell)]));
}

function box({ label, tone }, { x, y, width }) {
  return svg(
    "g",
    { class: TONES.includes(tone) ? tone : "plain" },
    svg("title", {}, label),
    svg("rect", { x, y, width, height: HEIGHT, rx: 7 }),
    svg("text", { x: x + width / 2, y: y + HEIGHT / 2 }, shortened(label)),
  );
}

function arrow(tail, head) {
  const way = head.x > tail.x ? 1 : -1;
  const [from, to] = way > 0 ? [tail.x + tail.width, head.x] : [tail.x, head.x + head.width];
  const [start, end, bend] = [tail.y + HEIGHT / 2, head.y + HEIGHT / 2, (way * GAP_X) / 2];
  return svg("path", {
    d: `M${from} ${start}C${from + bend} ${start} ${to - bend} ${end} ${to} ${end}`,
    "marker-end": "url(#arrow)",
  });
}

/** Assigns each node a column and row. A node is to the right of all nodes that point at it, except in a cycle. */
function layOut(ids, arrows) {
  const [tails, neighbours] = [0, 1].map(() => new Map(ids.map((id) => [id, []])));
  for (const [tail, head] of arrows) {
    tails.get(head).push(tail);
    neighbours.get(head).push(tail);
    neighbours.get(tail).push(head);
  }
  const columns = new Map();
  const column = (id) => {
    if (!columns.has(id)) {
      columns.set(id, -1);
      columns.set(id, 1 + Math.max(-1, ...tails.get(id).map(column)));
    }
    return columns.get(id);
  };
  // A node is placed next to the nearest node that it points at, so that its arrow does not pass behind other boxes.
  const moved = new Map();
  const columnOf = (id) => {
    if (!moved.has(id)) {
      const heads = neighbours.get(id).filter((other) => tails.get(other).includes(id) && column(other) > column(id));
      moved.set(id, heads.length ? Math.min(...heads.map(columnOf)) - 1 : column(id));
    }
    return moved.get(id);
  };
  const places = new Map();
  const put = (id, across, down) => places.set(id, [across, down]);
  let top = 0;
  for (const first of ids) {
    if (places.has(first) || !neighbours.get(first).length) continue;
    const [part, filled] = [new Set([first]), []];
    for (const id of part) {
      neighbours.get(id).forEach((other) => part.add(other));
      const across = columnOf(id);
      filled[across] = (filled[across] ?? 0) + 1;
      put(id, across, top + filled[across] - 1);
    }
    top += Math.max(...filled.filter(Boolean)) + 0.25;
  }
  const lone = ids.filter((id) => !places.has(id));
  lone.forEach((id, index) => put(id, index % LONE_IN_A_ROW, top + Math.floor(index / LONE_IN_A_ROW)));
  return places;
}
