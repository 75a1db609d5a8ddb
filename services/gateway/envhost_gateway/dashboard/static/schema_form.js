// A form made from a JSON Schema. What it has no control for is typed as JSON; the environment checks the values.

import { h } from "./dom.js";
import * as format from "./format.js";

const MOST_RADIOS = 6;
let radioGroups = 0;

export class SchemaForm {
  /** Fields named in `except` are left to something else, such as an editor. */
  constructor(element, schema = {}, except = []) {
    const properties = Object.entries(schema.properties ?? {}).filter(([name]) => !except.includes(name));
    const isFree = !schema.properties || (!properties.length && !except.length && schema.additionalProperties);
    const takesOthers = properties.length && schema.additionalProperties === true;
    const [title, description] = isFree ? ["JSON", "An object."] : ["Others", "An object with any further fields."];
    this.whole = isFree || takesOthers ? field(title, { description }, schema, false) : null;
    this.fields = properties.map(([name, each]) => field(name, each, schema, schema.required?.includes(name)));
    const shown = [...this.fields, this.whole].filter(Boolean);
    element.replaceChildren(...shown.map((each) => each.element));
    this.element = element;
    this.isEmpty = !shown.length;
  }

  /** Fields that were left empty are left out, so the environment's defaults hold. */
  read() {
    const others = this.whole?.read() ?? {};
    if (typeof others !== "object" || Array.isArray(others)) throw new Error(`${this.whole.name} must be an object, as in {"level": 2}.`);
    const given = this.fields.map((each) => [each.name, each.read()]).filter(([, item]) => item !== undefined);
    return { ...others, ...Object.fromEntries(given) };
  }

  /** Empty what belonged to one action. Required choices and numbers stay. */
  clear() {
    for (const control of this.element.querySelectorAll("textarea, select:not([required])")) control.value = "";
  }
}

export function parseJson(name, text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}`);
  }
}

/** The forms that a value may take, without null, and with references followed. */
function forms(schema, root, depth = 0) {
  if (depth > 8) return [{}];
  if (schema.$ref) return forms(root.$defs?.[schema.$ref.split("/").pop()] ?? {}, root, depth + 1);
  const several = schema.anyOf ?? schema.oneOf ?? (schema.allOf?.length === 1 ? schema.allOf : null);
  return several ? several.flatMap((each) => forms(each, root, depth + 1)) : schema.type === "null" ? [] : [schema];
}

export function field(name, schema, root, required) {
  const title = format.words(name);
  const hint = schema.description ? h("small", {}, schema.description) : null;
  const { control, read } = controlFor(name, forms(schema, root), schema.default, required);
  if (control.className === "choices") {
    return { name, read, element: h("fieldset", { class: "field" }, h("legend", {}, title), control, hint) };
  }
  control.setAttribute("aria-label", title);
  return { name, read, element: h("label", { class: "field" }, title, control, hint) };
}

function controlFor(name, kinds, usual, required) {
  const [first = {}] = kinds;
  const placeholder = usual == null ? "" : typeof usual === "string" ? usual : JSON.stringify(usual);
  const listed = (kind) =>
    kind.enum ?? ("const" in kind ? [kind.const] : kind.type === "boolean" ? [true, false] : null);
  if (kinds.length && kinds.every(listed)) {
    const values = kinds.filter((kind) => kind.type === first.type).flatMap(listed);
    return required && values.length <= MOST_RADIOS ? radios(values) : menu(values, usual, required);
  }
  if (kinds.length === 1 && ["integer", "number"].includes(first.type)) {
    const limits = { min: first.minimum, max: first.maximum, step: first.type === "integer" ? 1 : "any" };
    const control = h("input", { type: "number", placeholder, required, ...limits });
    return { control, read: () => (control.value === "" ? undefined : control.valueAsNumber) };
  }
  return written(name, kinds, placeholder, required);
}

function radios(values) {
  const name = `choice.${radioGroups++}`;
  const inputs = values.map((_, index) => h("input", { type: "radio", name, checked: index === 0 }));
  const control = h(
    "div",
    { class: "choices" },
    inputs.map((input, index) => h("label", {}, input, format.value(values[index]))),
  );
  return { control, read: () => values[inputs.findIndex((input) => input.checked)] };
}

function menu(values, usual, required) {
  const unset = required
    ? null
    : h("option", { value: "" }, usual == null ? "Default" : `Default (${format.value(usual)})`);
  const control = h(
    "select",
    { required },
    unset,
    values.map((item, index) => h("option", { value: index }, format.value(item))),
  );
  return { control, read: () => (control.value === "" ? undefined : values[control.value]) };
}

function written(name, kinds, placeholder, required) {
  const takesText = kinds.some((kind) => kind.type === "string");
  const isList = kinds.length === 1 && kinds[0].type === "array" && kinds[0].items?.type === "string";
  const advice = isList ? "with commas between" : takesText ? placeholder : `JSON ${placeholder}`;
  const look = name === "command" ? { rows: 4, class: "command", autocapitalize: "off" } : { rows: 1 };
  const control = h("textarea", { ...look, placeholder: advice, spellcheck: "false" });
  const read = () => {
    const text = control.value;
    if (takesText && kinds.length === 1) return text || (required ? "" : undefined);
    if (!text.trim()) return required && isList ? [] : undefined;
    if (/^\s*[[{]/.test(text) || !(takesText || isList)) return parseJson(format.words(name), text);
    return isList
      ? text
          .split(/[,\n]/)
          .map((item) => item.trim())
          .filter(Boolean)
      : text;
  };
  return { control, read };
}
