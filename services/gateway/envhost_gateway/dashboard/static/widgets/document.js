// The document widget: any JSON value as a tree. A part is built when it is first opened, so a large one is cheap.

import { h } from "../dom.js";
import * as format from "../format.js";

const LONGEST_INLINE = 72;

const isNested = (value) => value !== null && typeof value === "object";

/** The top level is open. Each object or list in it is folded, unless it fits on a line. */
export function foldable(value) {
  const tree = h("div", { class: "tree" }, isNested(value) && Object.keys(value).length ? members(value) : leaf(value));
  const unfold = h("button", { type: "button", class: "quiet", onclick: () => openAll(tree) }, "Unfold all");
  const fold = h("button", { type: "button", class: "quiet", onclick: () => closeAll(tree) }, "Fold all");
  return h(
    "div",
    { class: "document" },
    h("div", { class: "scroll", tabindex: 0 }, tree),
    tree.querySelector("details") && h("div", { class: "row" }, unfold, fold),
  );
}

const members = (value) => Object.entries(value).map(([name, item]) => member(name, item));
const leaf = (value) => h("span", { class: typeof value === "string" ? "string" : "constant" }, inline(value));

function inline(value) {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (!isNested(value)) return JSON.stringify(value);
  const pairs = Object.entries(value).map(([name, item]) => `${name}: ${inline(item)}`);
  return `{${pairs.join(", ")}}`;
}

const builders = new WeakMap();

function member(name, value) {
  const key = h("span", { class: "key" }, `${name}: `);
  if (!isNested(value) || JSON.stringify(value).length <= LONGEST_INLINE) return h("div", {}, key, leaf(value));
  const size = format.count(Object.keys(value).length, Array.isArray(value) ? "item" : "field");
  const part = h("details", { ontoggle: () => build(part) }, h("summary", {}, key, h("small", {}, size)));
  builders.set(part, () => h("div", { class: "members" }, members(value)));
  return part;
}

function build(part) {
  if (part.children.length === 1) part.append(builders.get(part)());
}

function openAll(parent) {
  for (const part of parent.querySelectorAll(":scope > details")) {
    build(part);
    part.open = true;
    openAll(part.lastElementChild);
  }
}

function closeAll(tree) {
  for (const part of tree.querySelectorAll("details")) part.open = false;
}
