// Lists the fields of a JSON Schema, with each one's name, type and description.

import { h } from "../dom.js";
import { listOf, referenced } from "../schemas.js";

const TYPES = { string: "text", integer: "whole number", number: "number", boolean: "true or false", object: "object" };
const MAX_DEPTH = 4;
const MAX_DEFAULT_LENGTH = 60;

const resolved = (schema, root) => ({ ...referenced(schema, root), ...schema });

function bounds({ minimum, maximum, exclusiveMinimum, exclusiveMaximum }) {
  const named = { from: minimum, above: exclusiveMinimum, "up to": maximum, below: exclusiveMaximum };
  return Object.entries(named).map(([word, bound]) => (typeof bound === "number" ? ` ${word} ${bound}` : "")).join("");
}

function typeText(part, root, depth = 0) {
  const schema = resolved(part, root);
  const values = "const" in schema ? [schema.const] : listOf(schema.enum);
  if (values.length) return values.map((value) => JSON.stringify(value)).join(", ");
  if (depth > MAX_DEPTH) return "anything";
  const branches = listOf(schema.anyOf ?? schema.oneOf).filter((branch) => branch?.type !== "null");
  if (branches.length) return [...new Set(branches.map((branch) => typeText(branch, root, depth + 1)))].join(" or ");
  if (schema.type === "array") return schema.items ? `list, each ${typeText(schema.items, root, depth + 1)}` : "list";
  const type = [schema.type].flat()[0];
  return Object.hasOwn(TYPES, type) ? TYPES[type] + bounds(schema) : "anything";
}

function defaultText(value) {
  const text = value == null ? "" : JSON.stringify(value);
  return text && text.length <= MAX_DEFAULT_LENGTH ? `; by default ${text}` : "";
}

/** Returns the list, or null if the schema has no fields. */
export function fieldList(schema) {
  const field = ([name, part]) => {
    const { description, default: value } = resolved(part, schema);
    const need = listOf(schema.required).includes(name) ? "; required" : defaultText(value);
    const head = h("dt", {}, h("code", {}, name), " ", h("small", {}, typeText(part, schema) + need));
    return h("div", {}, head, h("dd", {}, description ? String(description) : null));
  };
  const fields = Object.entries(schema?.properties ?? {});
  return fields.length ? h("dl", { class: "field-list" }, fields.map(field)) : null;
}
