// The fields of a JSON Schema as a list to read: what each is called, what it takes, and what it is for.

import { h } from "../dom.js";
import { listOf } from "./first_action.js";

const TYPES = { string: "text", integer: "whole number", number: "number", boolean: "true or false", object: "object" };
const DEEPEST = 4;
const LONGEST_DEFAULT = 60;

const followed = (schema, whole) => ({ ...whole.$defs?.[String(schema?.$ref).split("/").at(-1)], ...schema });

function bounds({ minimum, maximum, exclusiveMinimum, exclusiveMaximum }) {
  const named = { from: minimum, above: exclusiveMinimum, "up to": maximum, below: exclusiveMaximum };
  return Object.entries(named).map(([word, bound]) => (typeof bound === "number" ? ` ${word} ${bound}` : "")).join("");
}

function takes(part, whole, depth = 0) {
  const schema = followed(part, whole);
  const values = "const" in schema ? [schema.const] : listOf(schema.enum);
  if (values.length) return values.map((value) => JSON.stringify(value)).join(", ");
  if (depth > DEEPEST) return "anything";
  const branches = listOf(schema.anyOf ?? schema.oneOf).filter((branch) => branch?.type !== "null");
  if (branches.length) return [...new Set(branches.map((branch) => takes(branch, whole, depth + 1)))].join(" or ");
  if (schema.type === "array") return schema.items ? `list, each ${takes(schema.items, whole, depth + 1)}` : "list";
  const type = [schema.type].flat()[0];
  return Object.hasOwn(TYPES, type) ? TYPES[type] + bounds(schema) : "anything";
}

function byDefault(value) {
  const text = value == null ? "" : JSON.stringify(value);
  return text && text.length <= LONGEST_DEFAULT ? `; by default ${text}` : "";
}

/** Null if the schema has no field. */
export function fieldList(schema) {
  const field = ([name, part]) => {
    const { description, default: value } = followed(part, schema);
    const need = listOf(schema.required).includes(name) ? "; required" : byDefault(value);
    const head = h("dt", {}, h("code", {}, name), " ", h("small", {}, takes(part, schema) + need));
    return h("div", {}, head, h("dd", {}, description ? String(description) : null));
  };
  const fields = Object.entries(schema?.properties ?? {});
  return fields.length ? h("dl", { class: "field-list" }, fields.map(field)) : null;
}
