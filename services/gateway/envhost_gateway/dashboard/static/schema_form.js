// A form made from a JSON Schema. The environment checks the values.

import { field } from "./schema_controls.js";

export class SchemaForm {
  /** The fields listed in `except` get no control, because something else, such as an editor, provides them. */
  constructor(element, schema = {}, except = []) {
    const properties = Object.entries(schema.properties ?? {}).filter(([name]) => !except.includes(name));
    const isFree = !schema.properties || (!properties.length && !except.length && schema.additionalProperties);
    const takesOthers = properties.length && schema.additionalProperties === true;
    const [title, description] = isFree ? ["JSON", "An object."] : ["Others", "An object with any further fields."];
    const isRequired = (name) => Boolean(schema.required?.includes(name));
    this.others = isFree || takesOthers ? field(title, { description }, schema, false) : null;
    this.named = properties.map(([name, each]) => field(name, each, schema, isRequired(name)));
    this.required = this.named.filter(({ name }) => isRequired(name));
    this.fields = [...this.named, this.others].filter(Boolean);
    element.replaceChildren(...this.fields.map((each) => each.element));
  }

  /** Empty fields are omitted, so that the environment's defaults apply. */
  read() {
    const others = this.others?.read() ?? {};
    if (typeof others !== "object" || Array.isArray(others)) {
      throw new Error(`${this.others.name} must be an object, as in {"level": 2}.`);
    }
    const given = this.named.map((each) => [each.name, each.read()]).filter(([, item]) => item !== undefined);
    return { ...others, ...Object.fromEntries(given) };
  }

  write(values) {
    for (const each of this.named) each.write(values[each.name]);
    const others = Object.entries(values).filter(([name]) => !this.field(name));
    this.others?.write(others.length ? Object.fromEntries(others) : null);
  }

  field(name) {
    return this.named.find((each) => each.name === name);
  }

  /** Returns the raw content of each control, by name. */
  get texts() {
    return Object.fromEntries(this.fields.map((each) => [each.name, each.text]));
  }

  set texts(texts) {
    for (const each of this.fields) each.text = Object.hasOwn(texts, each.name) ? texts[each.name] : "";
  }
}
