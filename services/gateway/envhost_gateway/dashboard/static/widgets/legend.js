// A widget's legend: what its colours, its arrows, its marked row and its terms mean.

import { h } from "../dom.js";

const SWATCHES = new Map([
  ["plain", "Grey"],
  ["good", "Green"],
  ["warning", "Amber"],
  ["bad", "Red"],
  ["highlight", "Marked row"],
]);

export function legend(meanings) {
  const entry = ([term, meaning]) => h("div", {}, h("dt", {}, sign(term)), h("dd", {}, meaning));
  const entries = Object.entries(meanings ?? {});
  return entries.length ? h("dl", { class: "legend" }, entries.map(entry)) : null;
}

function sign(term) {
  if (term === "arrow") return h("span", { role: "img", "aria-label": "Arrow" }, "→");
  if (!SWATCHES.has(term)) return term;
  return h("span", { class: `swatch ${term}`, role: "img", "aria-label": SWATCHES.get(term) });
}
