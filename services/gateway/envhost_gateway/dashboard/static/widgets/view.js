// Shows an observation: as the widgets that its environment picks, or else field by field.

import { post, url } from "../api.js";
import { draw } from "../charts.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { aside, block, card, facts, folded, json, notice } from "../parts.js";
import { diff } from "./diff.js";
import { foldable } from "./document.js";
import { Editor } from "./editor.js";
import { graph } from "./graph.js";
import { legend } from "./legend.js";
import { Table } from "./table.js";

const LONGEST_FACT = 80;

const isOfAction = (widget) => widget.kind === "diff" && widget.after == null;

export class View {
  /** Called with a field of the action and a row's key, when the user picks that row. */
  onpick = null;
  /** Called with a field of the action and its editor's text, when that changes. */
  onedit = null;
  /** The elements that say what the last action did. The page places them. */
  results = [];
  /** The widgets that are shown, as the environment gave them. */
  widgets = [];

  #editors = new Map();
  #diffs = [];
  #tables = [];
  #picked = new Map();
  #documents = new Map();
  #cards = new Map();
  #turn = 0;

  /** Only a view that is `editable` has editors that can be typed in and rows that can be picked. */
  constructor(element, editable) {
    this.element = element;
    this.editable = editable;
  }

  /** What the editors hold, by the action's field. */
  get drafts() {
    return Object.fromEntries([...this.#editors].map(([field, editor]) => [field, editor.value]));
  }

  async show(env, version, observation) {
    const turn = ++this.#turn;
    const { widgets, problem } = await render(env, version, observation);
    if (turn !== this.#turn) return;
    const focused = document.activeElement;
    const [focusedCard] = [...this.#cards].find(([, each]) => each.contains(focused)) ?? [];
    const scrolled = this.#scrollPositions();
    this.#keepEditors(widgets.filter((each) => each.kind === "editor"));
    this.#keepDocuments(widgets.filter((each) => each.kind === "document"));
    this.widgets = widgets;
    [this.#diffs, this.#tables] = [[], []];
    this.results = widgets.filter((each) => each.result).map(result);
    const body = named(widgets.filter((each) => !each.result && (this.editable || !isOfAction(each))));
    this.#cards = new Map(body.map(([name, widget]) => [name, this.#card(widget)]));
    const cards = widgets.length ? this.#cards.values() : [card("Observation", fields(observation))];
    const raw = card(null, folded("Observation as JSON", json(observation)));
    this.element.replaceChildren(...[problem, ...cards, raw].filter(Boolean));
    this.#compare();
    for (const [name, place] of scrolled) this.#cards.get(name)?.querySelector(".scroll")?.scrollTo(place);
    const heir = this.element.contains(focused) ? focused : this.#cards.get(focusedCard)?.querySelector(".scroll");
    heir?.focus({ preventScroll: true });
  }

  /** Shows how an action changed the displayed texts. For a view that is not editable, the page does this. */
  changesBy(action) {
    const changed = this.widgets.filter((each) => isOfAction(each) && typeof action[each.field] === "string");
    return changed.map((each) => [h("h3", {}, "What it changed"), diff(each.before, action[each.field])]);
  }

  /** Forget what was typed and picked. */
  clear() {
    this.#keepEditors([]);
    for (const field of this.#picked.keys()) this.markPicked(field, null);
  }

  /** Mark the row whose key is `value` in the tables that fill `field`, or none if it is null. It stays marked. */
  markPicked(field, value) {
    this.#picked.set(field, value);
    for (const table of this.#tables) if (table.field === field) table.mark(value);
  }

  /** Put a draft in the editor that fills `field`, if there is one. */
  setText(field, text) {
    this.#editors.get(field)?.setText(text);
    this.#compare();
  }

  #scrollPositions() {
    const boxes = [...this.#cards].map(([name, each]) => [name, each.querySelector(".scroll")]);
    return boxes.filter(([, box]) => box).map(([name, box]) => [name, { left: box.scrollLeft, top: box.scrollTop }]);
  }

  /** An editor keeps what the user typed if its starting text has not changed. */
  #keepEditors(widgets) {
    const before = this.#editors;
    this.#editors = new Map();
    for (const widget of widgets) {
      const old = before.get(widget.field);
      const isSame = old?.start === widget.text;
      if (isSame) before.delete(widget.field);
      this.#editors.set(widget.field, isSame ? old : this.#editor(widget));
    }
    before.forEach((editor) => editor.destroy());
  }

  #editor(widget) {
    const onEdit = (text) => this.onedit?.(widget.field, text);
    return new Editor(widget, this.editable, { onEdit, onFrame: () => this.#compare() });
  }

  /** An unchanged document keeps its expanded sections. */
  #keepDocuments(widgets) {
    const kept = (widget) => this.#documents.get(JSON.stringify(widget)) ?? foldable(widget.value);
    this.#documents = new Map(widgets.map((widget) => [JSON.stringify(widget), kept(widget)]));
  }

  #compare() {
    for (const [box, widget] of this.#diffs) {
      const after = widget.after ?? this.drafts[widget.field];
      box.replaceChildren(typeof after === "string" ? diff(widget.before, after) : aside("No action has followed."));
    }
  }

  #card(widget) {
    return card(widget.title, this.#content(widget), legend(widget.legend));
  }

  #content(widget) {
    if (widget.kind === "editor") return this.#editors.get(widget.field).element;
    if (widget.kind === "document") return this.#documents.get(JSON.stringify(widget));
    if (widget.kind === "table") return this.#table(widget);
    if (widget.kind === "diff") {
      const box = h("div");
      this.#diffs.push([box, widget]);
      return box;
    }
    return Object.hasOwn(STILL, widget.kind) ? STILL[widget.kind](widget) : json(widget);
  }

  #table(widget) {
    const pick = (value) => {
      this.markPicked(widget.field, value);
      this.onpick?.(widget.field, value);
    };
    const table = new Table(widget, this.editable && pick);
    table.mark(this.#picked.get(widget.field));
    this.#tables.push(table);
    return table.element;
  }
}

/** Gives each widget a key that identifies it across steps: its kind, and its columns or title. */
function named(widgets) {
  const seen = new Map();
  return widgets.map((widget) => {
    const name = `${widget.kind} ${widget.columns ?? widget.title}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${name} ${seen.get(name)}`, widget];
  });
}

function result(widget) {
  const heading = widget.title ? h("h3", {}, widget.title) : null;
  return h("div", { class: "result stack tight" }, heading, STILL.text(widget), legend(widget.legend));
}

export async function render(env, version, observation) {
  try {
    const { rendered } = await post(url`/v1/envs/${env}/render`, {
      form: "view",
      version,
      observations: [observation],
    });
    return { widgets: Array.isArray(rendered[0]) ? rendered[0] : [] };
  } catch (error) {
    return { widgets: [], problem: notice("warning", "The environment's own view cannot be shown.", error.message) };
  }
}

/** An object's short values side by side, and its long ones in blocks. */
export function fields(object) {
  if (object === null || typeof object !== "object") return json(object);
  const isShort = ([, item]) => format.value(item).length <= LONGEST_FACT && !format.value(item).includes("\n");
  const entries = Object.entries(object);
  const short = entries.filter(isShort).map(([name, item]) => [format.words(name), format.value(item)]);
  const long = entries
    .filter((entry) => !isShort(entry))
    .map(([name, item]) => [h("h3", {}, format.words(name)), typeof item === "string" ? block(item) : json(item)]);
  return h("div", { class: "stack tight" }, short.length ? facts(short) : null, long);
}

const STILL = {
  text({ text, code, tone }) {
    const toned = ["good", "warning", "bad"].includes(tone) ? `toned ${tone}` : "";
    return h(code ? "pre" : "p", { class: `prose ${toned}`, tabindex: code && 0 }, text);
  },

  series({ title, lines, x_label: xTitle, unit }) {
    const box = h("div", { class: "chart" });
    const drawn = Object.entries(lines).map(([name, values]) => ({ name, points: values.map((y, x) => [x + 1, y]) }));
    draw(box, { title, lines: drawn, xTitle, yTitle: unit });
    return box;
  },

  graph,
};
