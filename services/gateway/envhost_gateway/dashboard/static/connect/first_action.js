// A first action for an example, worked out from an environment's schemas. A schema can give a choice or a number, but
// it cannot give a text, so a text is a placeholder such as "<answer>" and is reported as one.

const DEEPEST = 8;
const MOST_ITEMS = 20;

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
export const listOf = (value) => (Array.isArray(value) ? value : []);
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
  const count = Math.min(schema.minItems ?? 0, MOST_ITEMS);
  const items = Array.from({ length: count }, (_, index) => inner(schema.prefixItems?.[index] ?? schema.items));
  return joined(items.map((item) => item.value), items);
}

function object(schema, inner) {
  const fields = listOf(schema.required).map((name) => [name, inner(schema.properties?.[name], name)]);
  const value = Object.fromEntries(fields.map(([name, field]) => [name, field.value]));
  return joined(value, fields.map(([, field]) => field));
}

/** The least that `schema` requires, as `value`, and the `placeholders` in it. Another's schema may hold anything. */
export function sample(schema, whole = schema, name = "value", depth = 0) {
  if (!isObject(schema) || depth > DEEPEST) return placeholder(name);
  const inner = (part, innerName = name) => sample(part, whole, innerName, depth + 1);
  const stated = [...("const" in schema ? [schema.const] : []), ...listOf(schema.examples), ...listOf(schema.enum)];
  if (stated.length) return exact(stated[0]);
  if (typeof schema.$ref === "string") return inner(whole.$defs?.[schema.$ref.split("/").at(-1)]);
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

/** A call of each tool: its `tool`, `args` and `placeholders`, and the `action` that does the same. */
export function calls(env) {
  return env.tools.map(({ function: { name: tool, parameters } }) => {
    const { value: args, placeholders } = sample({ ...parameters, examples: undefined, type: "object" });
    const bare = env.tool_actions[tool] ?? {};
    const action = isObject(bare.arguments) ? { ...bare, arguments: args } : { ...bare, ...args };
    return { tool, args, action, placeholders };
  });
}

/** The first call that needs nothing to be filled in, or else the one that needs the least. */
export const firstCall = (env) => fewestPlaceholders(calls(env));

/** The fields of a reset of this task. Another's server gets no seed, since it may take none. */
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
