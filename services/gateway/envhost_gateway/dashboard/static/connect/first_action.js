// Derives an example action from an environment's schemas. A schema is enough to pick a choice or a number, but not a
// text. Each text becomes a placeholder such as "<answer>", and the placeholders are returned with the value.

import { listOf, referenced } from "../schemas.js";

const MAX_DEPTH = 8;
const MAX_ITEMS = 20;

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const exact = (value) => ({ value, placeholders: [] });
const placeholder = (name) => ({ value: `<${name}>`, placeholders: [`<${name}>`] });
const joined = (value, parts) => ({ value, placeholders: parts.flatMap((part) => part.placeholders) });
const fewestPlaceholders = (samples) => samples.toSorted((a, b) => a.placeholders.length - b.placeholders.length)[0];

/** The number nearest to 1 that the bounds allow. */
function number(schema, isWhole) {
  const { minimum, maximum, exclusiveMinimum: above, exclusiveMaximum: below } = schema;
  const [low, high] = [minimum ?? above ?? -Infinity, maximum ?? below ?? Infinity];
  const unit = schema.multipleOf ?? 1;
  const near = Math.ceil(Math.min(high, Math.max(low, 1)) / unit) * unit;
  const fits = (value) => value >= low && value <= high && value !== above && value !== below;
  return [near, near + unit, near - unit, ...(isWhole || schema.multipleOf ? [] : [(low + high) / 2])].find(fits);
}

function array(schema, inner) {
  const count = Math.min(schema.minItems ?? 0, MAX_ITEMS);
  const items = Array.from({ length: count }, (_, index) => inner(schema.prefixItems?.[index] ?? schema.items));
  return joined(items.map((item) => item.value), items);
}

function object(schema, inner) {
  const fields = listOf(schema.required).map((name) => [name, inner(schema.properties?.[name], name)]);
  const value = Object.fromEntries(fields.map(([name, field]) => [name, field.value]));
  return joined(value, fields.map(([, field]) => field));
}

/** Returns the smallest `value` that `schema` accepts, and the `placeholders` in it. The schema may be malformed. */
export function sample(schema, root = schema, name = "value", depth = 0) {
  if (!isObject(schema) || depth > MAX_DEPTH) return placeholder(name);
  const inner = (part, innerName = name) => sample(part, root, innerName, depth + 1);
  const stated = [...("const" in schema ? [schema.const] : []), ...listOf(schema.examples), ...listOf(schema.enum)];
  if (stated.length) return exact(stated[0]);
  if (typeof schema.$ref === "string") return inner(referenced(schema, root));
  const branches = listOf(schema.anyOf ?? schema.oneOf);
  if (branches.length && !schema.properties) return fewestPlaceholders(branches.map((branch) => inner(branch)));
  const [type] = [schema.type ?? (schema.properties && "object")].flat();
  if (type === "object") return object(schema, inner);
  if (type === "array") return array(schema, inner);
  if (type === "boolean") return exact(false);
  if (type === "null") return exact(null);
  const figure = ["integer", "number"].includes(type) ? number(schema, type === "integer") : undefined;
  return figure === undefined ? placeholder(name) : exact(figure);
}

/** Returns an example call of each tool: its `tool`, `args` and `placeholders`, and the equivalent `action`. */
export function calls(env) {
  return env.tools.map(({ function: { name: tool, parameters } }) => {
    const { value: args, placeholders } = sample({ ...parameters, examples: undefined, type: "object" });
    const bare = env.tool_actions[tool] ?? {};
    const action = isObject(bare.arguments) ? { ...bare, arguments: args } : { ...bare, ...args };
    return { tool, args, action, placeholders };
  });
}

/** Returns the example call with the fewest placeholders. */
export const firstCall = (env) => fewestPlaceholders(calls(env));

/** Returns the fields of a reset of this task. A foreign server gets no seed, because it may not accept one. */
export function firstReset(env, task = env.tasks[0]) {
  const split = task?.sizes?.train === 0 ? Object.keys(task.sizes).find((name) => task.sizes[name]) : undefined;
  const fields = { task: task?.id, split, seed: env.foreign ? undefined : 1 };
  const { value: options, placeholders } = sample({ ...env.schemas.options, examples: undefined, type: "object" });
  return {
    fields: Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)),
    options,
    placeholders,
  };
}
