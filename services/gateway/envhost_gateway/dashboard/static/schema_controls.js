// Builds the form control for one property of a JSON Schema. A type without a dedicated control is entered as JSON. A
// field has a `name`, an `element`, `write(value)`, and `read()`, which returns undefined if the control is empty. Its
// `text` is the control's raw content, even if that is not yet a valid value.

import { h, say } from "./dom.js";
import * as format from "./format.js";
import { referenced } from "./schemas.js";

const MAX_RADIOS = 6;
const MAX_FILE_MIB = 8;
let made = 0;

export function field(name, schema, root, required) {
  const title = format.words(name);
  const kinds = alternatives(schema, root);
  const described = { ...kinds[0], ...schema };
  const input = controlFor(name, kinds, described, required);
  const { control, textOf } = input;
  const holder = input.holder ?? control;
  const hint = described.description && h("small", { id: `hint-${++made}` }, described.description);
  if (hint) control.setAttribute("aria-describedby", hint.id);
  const whole = {
    name,
    read: input.read,
    write: (value) => (whole.text = value == null ? "" : textOf(value)),
    get text() {
      return holder.value;
    },
    set text(text) {
      holder.value = text;
      if (holder.selectedIndex === -1) holder.selectedIndex = 0;
    },
  };
  if (input.holder) {
    whole.element = h("fieldset", { class: "field" }, h("legend", {}, title), control, hint);
    return whole;
  }
  const isDocument = control.classList.contains("document");
  const label = h("label", { for: (control.id = `field-${++made}`) }, title);
  const aids = [exampleButton(whole, described.examples), isDocument && fileButton(whole, title)].filter(Boolean);
  const row = aids.length > 0 && h("div", { class: "row" }, aids);
  whole.element = h("div", { class: isDocument ? "field wide" : "field" }, label, control, hint, row);
  return whole;
}

/** Tell the form that a script has changed a field for the user. */
const announce = ({ element }) => element.dispatchEvent(new Event("input", { bubbles: true }));

/** Returns the alternative schemas of a value, with references resolved and without null. */
function alternatives(schema, root, depth = 0) {
  if (depth > 8) return [{}];
  if (schema.$ref) return alternatives(referenced(schema, root) ?? {}, root, depth + 1);
  const several = schema.anyOf ?? schema.oneOf ?? (schema.allOf?.length === 1 ? schema.allOf : null);
  if (several) return several.flatMap((each) => alternatives(each, root, depth + 1));
  return schema.type === "null" ? [] : [schema];
}

function controlFor(name, kinds, schema, required) {
  const [first = {}] = kinds;
  const listed = (kind) =>
    kind.enum ?? ("const" in kind ? [kind.const] : kind.type === "boolean" ? [true, false] : null);
  if (kinds.length && kinds.every(listed)) {
    const values = kinds.filter((kind) => kind.type === first.type).flatMap(listed);
    return required && values.length <= MAX_RADIOS ? radios(values) : menu(values, schema.default, required);
  }
  if (kinds.length === 1 && ["integer", "number"].includes(first.type)) {
    const limits = { min: first.minimum, max: first.maximum, step: first.type === "integer" ? 1 : "any" };
    const control = h("input", { type: "number", placeholder: schema.default, required, ...limits });
    return { control, textOf: String, read: () => (control.value === "" ? undefined : control.valueAsNumber) };
  }
  return written(name, kinds, schema, required);
}

const choiceText = (item) => (item && typeof item === "string" ? item : JSON.stringify(item));
const chosenIn = (holder, values) => () => values.find((item) => choiceText(item) === holder.value);

/** No option is selected at first, unless there is only one. */
function radios(values) {
  const name = `choice-${++made}`;
  const isFixed = values.length === 1;
  const inputs = values.map((item) => h("input", { type: "radio", name, required: true, value: choiceText(item) }));
  const labels = inputs.map((input, index) => h("label", {}, input, format.value(values[index])));
  const holder = {
    get value() {
      return inputs.find((input) => input.checked)?.value ?? "";
    },
    set value(text) {
      for (const input of inputs) input.checked = isFixed || input.value === text;
    },
  };
  holder.value = "";
  const control = h("div", { class: "choices" }, labels);
  return { control, holder, textOf: choiceText, read: chosenIn(holder, values) };
}

function menu(values, usual, required) {
  const unset = required ? "Choose one" : usual == null ? "Default" : `Default (${format.value(usual)})`;
  const options = values.map((item) => h("option", { value: choiceText(item) }, format.value(item)));
  const control = h("select", { required }, h("option", { value: "" }, unset), options);
  return { control, textOf: choiceText, read: chosenIn(control, values) };
}

function written(name, kinds, { default: usual, contentMediaType, examples }, required) {
  const takesText = kinds.some((kind) => kind.type === "string");
  const isList = kinds.length === 1 && kinds[0].type === "array" && kinds[0].items?.type === "string";
  const textOf = (item, indent = 2) => {
    if (isList && !item.some((each) => /[,\n]/.test(each))) return item.join(", ");
    return typeof item === "string" && takesText ? item : JSON.stringify(item, null, indent);
  };
  const shownDefault = usual == null || (isList && !Array.isArray(usual)) ? "" : textOf(usual, 0);
  const placeholder = isList ? shownDefault || "with commas between" : `${takesText ? "" : "JSON "}${shownDefault}`;
  const isDocument = contentMediaType || (examples && !isList && kinds.some((kind) => kind.type !== "string"));
  const look = name === "command" ? "command" : isDocument && "document";
  const typing = { spellcheck: "false", autocapitalize: "off" };
  const control = h("textarea", { class: look, rows: look ? 4 : 1, placeholder, ...typing });
  const read = () => {
    const text = control.value;
    if (takesText && kinds.length === 1) return text || (required ? "" : undefined);
    if (!text.trim()) return required && isList ? [] : undefined;
    if (/^\s*[[{]/.test(text) || !(takesText || isList)) return parseJson(format.words(name), text);
    return isList ? listIn(text) : text;
  };
  return { control, textOf, read };
}

export const listIn = (text) => text.split(/[,\n]/).flatMap((item) => item.trim() || []);

export function parseJson(name, text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}`);
  }
}

/** Each click fills in the next example. */
function exampleButton(target, examples) {
  if (!Array.isArray(examples) || !examples.length) return null;
  let used = 0;
  const onclick = () => {
    target.write(examples[used++ % examples.length]);
    announce(target);
  };
  return h("button", { type: "button", class: "small", onclick }, "Use an example");
}

function fileButton(target, title) {
  const problem = h("small", { class: "toned bad", role: "alert", hidden: true });
  const load = async () => {
    const [file] = picker.files;
    if (!file) return;
    try {
      target.text = await textIn(file);
      say(problem, null);
      announce(target);
    } catch (error) {
      say(problem, `${file.name} was not loaded. ${error.message}`);
    }
    picker.value = "";
  };
  const picker = h("input", { type: "file", hidden: true, "aria-label": `${title}, from a file`, onchange: load });
  const button = h("button", { type: "button", class: "small", onclick: () => picker.click() }, "Load a file");
  return [button, picker, problem];
}

/** The browser reads UTF-8, and UTF-16 that has a byte order mark. */
async function textIn(file) {
  if (file.size > MAX_FILE_MIB * 2 ** 20) throw new Error(`It is larger than ${MAX_FILE_MIB} MiB.`);
  const text = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
  if (/[\uFFFD\0]/.test(text)) throw new Error("It is not text in UTF-8. Save it as that, or paste its text here.");
  return text;
}
