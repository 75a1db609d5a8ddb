// Helpers for reading a JSON Schema. A foreign server's schema may be malformed, so they never throw on one.

/** Returns `value` if it is an array, and otherwise an empty one. */
export const listOf = (value) => (Array.isArray(value) ? value : []);

/** Returns the definition in `root` that the schema's `$ref` points to, or undefined if there is none. */
export const referenced = (schema, root) =>
  typeof schema?.$ref === "string" ? root.$defs?.[schema.$ref.split("/").at(-1)] : undefined;
