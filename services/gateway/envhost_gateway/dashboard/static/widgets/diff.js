// The diff widget: the changed lines, with a few around them.

import { h } from "../dom.js";
import { aside } from "../parts.js";

const CONTEXT = 2;
const MAX_COMPARISONS = 4_000_000;
const MAX_ROWS = 2000;
const TONES = { "+": "good", "-": "bad" };

export function diff(before, after) {
  if (before === after) return aside("No changes.");
  const lines = compare(before.split("\n"), after.split("\n"));
  const isNear = (index) =>
    lines.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(([sign]) => sign !== " ");
  const row = (tone, ...cells) =>
    h(
      "div",
      { class: tone },
      cells.map((cell) => h("span", {}, cell)),
    );
  const rows = [];
  let [old, fresh] = [0, 0];
  for (const [index, [sign, text]] of lines.entries()) {
    const numbers = [sign === "+" ? "" : ++old, sign === "-" ? "" : ++fresh];
    if (rows.length >= MAX_ROWS) {
      rows.push(row(null, "", "", "⋯", "The rest is not shown."));
      break;
    }
    if (isNear(index)) rows.push(row(TONES[sign], ...numbers, sign, text));
    else if (index && isNear(index - 1)) rows.push(row(null, "", "", "⋯", ""));
  }
  return h("div", { class: "diff", tabindex: 0, role: "group", "aria-label": "Changes" }, rows);
}

/** Returns [sign, line] pairs. Only the lines between the common prefix and suffix are compared. */
function compare(old, fresh) {
  const most = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === fresh[head]) head++;
  while (tail < most - head && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const middle = align(old.slice(head, old.length - tail), fresh.slice(head, fresh.length - tail));
  return [...signed(" ", old.slice(0, head)), ...middle, ...signed(" ", old.slice(old.length - tail))];
}

const signed = (sign, lines) => lines.map((line) => [sign, line]);

/** Diffs by longest common subsequence. A section that is too long for that is shown as entirely replaced. */
function align(old, fresh) {
  const lines = [];
  let [i, j] = [0, 0];
  if (old.length * fresh.length <= MAX_COMPARISONS) {
    const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = fresh.length - 1; b >= 0; b--) {
        common[a][b] = old[a] === fresh[b] ? common[a + 1][b + 1] + 1 : Math.max(common[a + 1][b], common[a][b + 1]);
      }
    }
    while (i < old.length && j < fresh.length) {
      const sign = old[i] === fresh[j] ? " " : common[i + 1][j] >= common[i][j + 1] ? "-" : "+";
      lines.push([sign, sign === "+" ? fresh[j] : old[i]]);
      if (sign !== "+") i++;
      if (sign !== "-") j++;
    }
  }
  return [...lines, ...signed("-", old.slice(i)), ...signed("+", fresh.slice(j))];
}
