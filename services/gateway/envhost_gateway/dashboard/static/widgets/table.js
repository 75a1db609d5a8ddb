// The table widget. If it names a field of the action, a row can be picked with a click or with its radio button.

import { h } from "../dom.js";
import * as format from "../format.js";
import { table } from "../parts.js";

const LONGEST_UNWRAPPED = 16;
/** About how many characters fit across a phone, and how many of them a column's padding takes. */
const PHONE_WIDTH = 36;
const PADDING = 2;

let made = 0;

/** The value that each row of a table widget gives when it is picked. */
export const rowKeys = ({ rows, key = 0, keys }) => keys ?? rows.map((row) => row[key]);

export class Table {
  #choices = [];

  /** `onpick` is called with the key of a picked row. Without it, rows cannot be picked. */
  constructor(widget, onpick) {
    const { title, columns, rows, highlight, field } = widget;
    const described = columns.map((name, index) => [name, (row) => format.value(row[index]), kind(rows, index)]);
    this.field = field;
    this.element = h("div", { class: "view-table" }, table(title, described, rows, highlight));
    this.element.classList.toggle("wide", leastWidth(columns, rows) > PHONE_WIDTH);
    const values = rowKeys(widget);
    if (field && onpick && values.some((value) => value != null)) this.#offer(values, onpick);
  }

  /** Mark the rows with this key, or none if it is null. */
  mark(picked) {
    const chosen = this.#choices.filter(({ value }) => picked != null && String(value) === String(picked));
    const checked = chosen.find(({ radio }) => radio.checked) ?? chosen[0];
    for (const choice of this.#choices) {
      choice.radio.checked = choice === checked;
      choice.line.classList.toggle("picked", chosen.includes(choice));
    }
  }

  #offer(values, onpick) {
    const name = `pick-${++made}`;
    this.element.querySelector("thead tr").prepend(h("th", { scope: "col", class: "pick" }, "Pick"));
    for (const [index, line] of this.element.querySelectorAll("tbody tr").entries()) {
      const value = values[index];
      const radio = value != null && h("input", { type: "radio", name, "aria-label": `Pick ${value}` });
      line.prepend(h("td", { class: "pick" }, radio));
      if (!radio) continue;
      line.classList.add("pickable");
      line.addEventListener("click", () => {
        radio.checked = true;
        onpick(value);
      });
      this.#choices.push({ value, line, radio });
    }
  }
}

const linesOf = (rows, index) => rows.flatMap((row) => format.value(row[index]).split("\n"));

/** Estimates the width in characters, assuming that titles and long lines wrap. */
function leastWidth(columns, rows) {
  const width = (name, index) => {
    const pieces = [...name.split(" "), ...linesOf(rows, index)];
    return Math.min(LONGEST_UNWRAPPED, pieces.reduce((longest, piece) => Math.max(longest, piece.length), 0));
  };
  return columns.reduce((total, name, index) => total + width(name, index) + PADDING, 0);
}

function kind(rows, index) {
  if (rows.length > 1 && rows.every((row) => typeof row[index] !== "string")) return "number";
  return linesOf(rows, index).some((line) => line.length > LONGEST_UNWRAPPED) && "wrap";
}
