// Helpers for reading a JSON Schema. A foreign server's schema may be malformed, so they never throw on one.

/** Returns `value` if it is an array, and otherwise an empty one. */
export const listOf = (value) => (Array.isArray(value) ? value : []);

/** Returns the name of the definition that the schema's `$ref` points to, or undefined if it has no `$ref`. */
export const referencedName = (schema) =>
  typeof schema?.$ref === "string" ? schema.$ref.split("/").at(-1) : undefined;

/** Returns the definition in `root` that the schema's `$ref` points to, or undefined if there is none. */
export function referenced(schema, root) {
  const name = referencedName(schema);
  return name === undefined ? undefined : root.$defs?.[name];
}
