// The form for an action: a choice of tool, and the parameters of the chosen tool. The form sends only what it shows.
// It never chooses a tool for the user, and it shows the target even if that is the default.

import { h } from "./dom.js";
import * as format from "./format.js";
import { field, listIn } from "./schema_controls.js";
import { SchemaForm } from "./schema_form.js";
import { rowKeys } from "./widgets/table.js";

const LONGEST_SHOWN = 40;

/** Whether this is a ToolEnvironment, whose observations are the results of its tools. */
export const takesAnyCall = (env) =>
  Object.entries(env.tool_actions).some(([name, action]) => action.tool === name && action.arguments);

export class ToolForm {
  /** What was typed or picked for each parameter, whichever tool it was for. */
  #texts = {};
  /** The view's tables whose rows fill a parameter. */
  #tables = [];
  #edited = [];
  #about = h("p", { class: "muted prose" });
  #box = h("div", { class: "fields" });

  /** `onchange` is called after each change that the user makes. */
  constructor(element, { tools, tool_actions: actions }, onchange) {
    this.tools = tools.map((each) => each.function);
    this.actions = actions;
    const { name, values } = choice(this.tools.map((each) => [each.name, actions[each.name]]));
    this.labels = values;
    this.picker = field(name, { enum: values }, {}, true);
    this.onchange = onchange;
    element.replaceChildren(...(values.length > 1 ? [this.picker.element] : []), this.#about, this.#box);
    element.oninput = ({ target }) => {
      const isOfTool = this.picker.element.contains(target);
      if (isOfTool) this.#build();
      else Object.assign(this.#texts, this.form.texts);
      onchange();
      if (isOfTool) element.scrollIntoView({ block: "nearest" });
    };
    element.onchange = () => this.#nameDefaults();
    this.#build();
  }

  /** The chosen tool and what was typed, for `restore`. */
  get draft() {
    return { tool: this.picker.text, texts: this.#texts };
  }

  restore({ tool, texts } = { tool: "", texts: {} }) {
    this.picker.text = tool;
    this.#texts = { ...texts };
    this.#build();
  }

  /** Adapts the form to a new observation's widgets. A parameter that an editor fills is hidden from the form. */
  follow(widgets) {
    const edited = widgets.filter((each) => each.kind === "editor").map((each) => each.field);
    const isSame = edited.join() === this.#edited.join();
    this.#edited = edited;
    this.#tables = widgets.filter((each) => each.kind === "table" && each.field);
    if (isSame) this.#nameDefaults();
    else this.#build();
  }

  /**
   * Clears the form after an action, and adapts it to the next observation. The tool stays selected only if using it
   * again requires typing. A target stays selected until the table's highlighted row changes.
   */
  next(widgets) {
    const [before, targets] = [this.#tables, this.targets];
    const needsTyping = this.form?.required.some(({ name }) => !(name in targets));
    this.#tables = [];
    if (needsTyping || this.tools.length === 1) this.form.texts = this.#texts = {};
    else this.restore();
    this.follow(widgets);
    for (const table of this.#tables) {
      const usual = defaultOf(table);
      const isUnmoved = usual && before.some((old) => old.field === table.field && defaultOf(old) === usual);
      if (isUnmoved && rowOf(table, targets[table.field])) this.#put(table.field, targets[table.field]);
    }
  }

  /**
   * Sets the form as if it had sent `action`, which was taken elsewhere and changed the widgets from `before` to
   * `after`.
   */
  takeOver(before, action, after) {
    const texts = Object.entries(action.arguments ?? action).filter(([, value]) => typeof value === "string");
    this.follow(before);
    this.restore({ tool: "", texts: Object.fromEntries(texts) });
    this.next(after);
  }

  /** Sets a parameter from a picked row. For a list parameter, it toggles that value. */
  pick(name, value) {
    const isList = this.tools.some(({ parameters }) => takesList(parameters.properties?.[name]));
    const listed = isList ? listIn(this.#texts[name] ?? "") : [];
    const others = listed.filter((item) => item !== String(value));
    this.#put(name, (others.length < listed.length ? others : [...listed, value]).join(", "));
    this.onchange();
  }

  /** The value of each parameter that a table fills: what it holds or, if it is empty, the highlighted row's key. */
  get targets() {
    const usual = (name) => defaultOf(this.#tables.find((table) => table.field === name && defaultOf(table)));
    return Object.fromEntries(this.#tables.map(({ field: name }) => [name, this.#texts[name]?.trim() || usual(name)]));
  }

  /** What Step would do, in a few words. `isReady` is false until a tool is chosen. */
  get summary() {
    const names = this.form ? this.form.fields.map((each) => each.name) : Object.keys(this.targets);
    const texts = { ...this.#texts, ...this.targets };
    const parts = names.filter((name) => texts[name]).map((name) => this.#describe(name, texts[name]));
    const tool = this.tools.length > 1 ? this.picker.read() : null;
    return { isReady: Boolean(this.tool), tool, parts, isEditing: this.#edited.length > 0 };
  }

  /** The action that calls the chosen tool. `drafts` holds what the editors have, for the tools that take it. */
  read(drafts) {
    if (!this.tool) refuse(this.picker, "Choose an action first.");
    this.#nameDefaults();
    const taken = Object.entries(drafts).filter(([name]) => name in (this.tool.parameters.properties ?? drafts));
    const typed = this.form.required.filter(({ name }) => !this.targets[name]);
    if (typed.length && !taken.length && typed.every((each) => !each.text)) {
      refuse(typed[0], `Fill in “${format.words(typed[0].name)}” first.`);
    }
    const invalid = this.#box.querySelector(":is(input, select):invalid")?.closest(".field");
    const wrong = this.form.fields.find((each) => each.element === invalid);
    if (wrong) refuse(wrong, `${format.words(wrong.name)}: ${invalid.querySelector(":invalid").validationMessage}`);
    const given = { ...this.form.read(), ...Object.fromEntries(taken) };
    const action = this.actions[this.tool.name];
    return typeof action.arguments === "object" ? { ...action, arguments: given } : { ...action, ...given };
  }

  #build() {
    this.tool = this.tools[this.labels.indexOf(this.picker.read())];
    this.#about.textContent = this.tool?.description ?? "Choose one to see what it does and what it needs.";
    this.#box.replaceChildren();
    this.form = this.tool && new SchemaForm(this.#box, this.tool.parameters, this.#edited);
    if (this.form) this.form.texts = this.#texts;
    this.#nameDefaults();
  }

  #nameDefaults() {
    for (const [name, text] of Object.entries(this.targets)) if (text) this.#put(name, text);
  }

  #put(name, text) {
    const control = this.form?.field(name);
    this.#texts[name] = text;
    if (control) control.text = text;
  }

  /** If the target's row starts with the target, the label adds the next line or cell, which is usually its name. */
  #describe(name, text) {
    const rows = this.#tables.filter((table) => table.field === name).map((table) => rowOf(table, text));
    const lines = rows.filter(Boolean).map((row) => row.flatMap((cell) => format.value(cell).split("\n")));
    const known = lines.find(([first]) => first === text)?.[1];
    return [format.words(name), known ? `${text} (${shortened(known)})` : shortened(text)];
  }
}

const shortened = (text) => format.shortened(text, LONGEST_SHOWN);
const takesList = (schema) => [schema, ...(schema?.anyOf ?? [])].some((each) => each?.type === "array");
const keysOf = (table) => rowKeys(table).map((each) => each?.toString());
const rowOf = (table, text) => text && table.rows[keysOf(table).indexOf(text)];

/** The key of a table's highlighted row, which is the target until the user picks another. */
const defaultOf = (table) => table && keysOf(table)[table.highlight];

function refuse({ element }, message) {
  element.querySelector("input, select, textarea").focus();
  throw new Error(message);
}

/** If one field of the action distinguishes the tools, the choice shows that field's name and values. */
function choice(actions) {
  const [name, ...others] = new Set(actions.flatMap(([, action]) => Object.keys(action)));
  const values = actions.map(([, action]) => action[name]);
  const isTag = !others.length && values.every((each) => typeof each === "string");
  return isTag ? { name, values } : { name: "tool", values: actions.map(([tool]) => tool) };
}
