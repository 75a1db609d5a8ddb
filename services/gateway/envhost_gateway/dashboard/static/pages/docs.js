// The API's reference, drawn from the OpenAPI document. The document holds no data, so this page needs no key.

import { get } from "../api.js";
import { $, h, say } from "../dom.js";
import { SERVICE_URL } from "../links.js";
import { folded, table, withCode } from "../parts.js";
import { referencedName } from "../schemas.js";

const TONES = { get: "active", post: "good", put: "warning", patch: "warning", delete: "bad" };
const FIRST_SECTIONS = ["environments", "sessions", "episodes"];
const LIMITS = {
  minimum: "at least",
  exclusiveMinimum: "above",
  maximum: "at most",
  exclusiveMaximum: "below",
  minLength: "minimum length",
  maxLength: "maximum length",
  minItems: "minimum length",
  maxItems: "maximum length",
  maxProperties: "maximum size",
  pattern: "matches",
};

let components = {};

const resolved = (schema) => components[referencedName(schema)] ?? schema;
const alternatives = (schema) => schema.anyOf ?? schema.oneOf ?? [];
const paragraphs = (text) => (text ? text.split("\n\n").map((each) => h("p", {}, withCode(each))) : []);

function typeOf(schema) {
  const { enum: values, properties, items, type } = resolved(schema);
  if (values) return values.map((value) => JSON.stringify(value)).join(" or ");
  if (schema.$ref && properties) return referencedName(schema);
  if (alternatives(schema).length) return alternatives(schema).map(typeOf).join(" or ");
  return items ? `list of ${typeOf(items)}` : (type ?? "JSON");
}

/** The limits and the default of a field, such as "at least 1, default 50". */
function rulesOf(schema) {
  const limits = [schema, ...alternatives(schema)].flatMap((each) =>
    Object.entries(LIMITS).flatMap(([keyword, words]) => (keyword in each ? `${words} ${each[keyword]}` : [])),
  );
  return [...limits, ...(schema.default == null ? [] : [`default ${JSON.stringify(schema.default)}`])].join(", ");
}

/** Each field has a `name` and a `schema`, and may have `required`, `description` and `in`, as a parameter does. */
function fieldTable(label, fields) {
  const notes = (field) => [field.in && `in the ${field.in}`, field.required && "required"].filter(Boolean).join(", ");
  const about = ({ description, schema }) => [
    paragraphs(description ?? schema.description),
    h("small", {}, rulesOf(schema)),
  ];
  const columns = [
    ["Name", (field) => [h("code", {}, field.name), " ", h("small", {}, notes(field))]],
    ["Type", (field) => typeOf(field.schema), "wrap"],
    ["Description", about, "wrap"],
  ];
  return table(label, columns, fields);
}

/** Add to `found` the names of the objects that a schema refers to, directly or through others. */
function referredTo(schema, found = new Set()) {
  if (schema === null || typeof schema !== "object" || found.has(referencedName(schema))) return found;
  if (schema.$ref) found.add(referencedName(schema));
  for (const part of Object.values(resolved(schema))) referredTo(part, found);
  return found;
}

function objectTable(label, { properties = {}, required = [] }) {
  const field = ([name, schema]) => ({ name, schema, required: required.includes(name) });
  return fieldTable(label, Object.entries(properties).map(field));
}

/** The fields of a request's or a response's body, followed by those of each object within it. */
function body(label, { content = {} }) {
  const schema = Object.values(content)[0]?.schema;
  if (!schema || !Object.keys(schema).length) return null;
  const own = referencedName(schema);
  const inner = [...referredTo(schema)].filter((name) => name !== own && components[name]?.properties);
  return [
    resolved(schema).properties ? objectTable(label, resolved(schema)) : h("p", {}, typeOf(schema)),
    inner.map((name) => folded(name, paragraphs(components[name].description), objectTable(name, components[name]))),
  ];
}

function details({ description, parameters, requestBody, responses = {} }) {
  const response = ([status, about]) => {
    const title = `${status === "default" ? "Error" : `Response ${status}`}: ${about.description}`;
    const fields = body(title, about);
    return fields && status === "default" ? folded(title, fields) : [h("h3", {}, title), fields];
  };
  return h(
    "div",
    { class: "stack tight" },
    paragraphs(description),
    parameters && [h("h3", {}, "Parameters"), fieldTable("Parameters", parameters)],
    requestBody && [h("h3", {}, "Request body"), body("Request body", requestBody)],
    Object.entries(responses).map(response),
  );
}

function route({ method, path, ...operation }) {
  const id = `${method}-${path.replace(/[{}]/g, "").slice(1).replaceAll("/", "-")}`;
  const summary = h(
    "summary",
    {},
    h("span", { class: `method ${TONES[method] ?? "plain"}` }, method.toUpperCase()),
    h("span", { class: "mono" }, path),
    h("span", { class: "muted" }, withCode(operation.summary ?? "")),
  );
  return h("details", { class: "route", id, open: location.hash === `#${id}` }, summary, details(operation));
}

function search() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  for (const section of $("routes").children) {
    const routes = [...section.querySelectorAll(".route")];
    for (const each of routes) {
      const text = each.firstChild.textContent.toLowerCase();
      each.hidden = !words.every((word) => text.includes(word));
    }
    section.hidden = routes.every((each) => each.hidden);
  }
  $("no-route").hidden = [...$("routes").children].some((section) => !section.hidden);
}

function show({ paths, components: { schemas } }) {
  components = schemas;
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ method, path, ...operation })),
  );
  const tagOf = (operation) => operation.tags?.[0] ?? "other";
  const section = (name) => {
    const own = operations.filter((operation) => tagOf(operation) === name);
    return h("section", { class: "card" }, h("h2", {}, name), own.map(route));
  };
  $("routes").append(...[...new Set([...FIRST_SECTIONS, ...operations.map(tagOf)])].map(section));
  search(); // The user may have typed while the document was loading.
}

$("address").textContent = SERVICE_URL;
$("search").oninput = search;
$("page").hidden = false;
await get("/ui/openapi.json").then(show, (error) => say($("outage"), error.message));
document.querySelector(".route[open]")?.scrollIntoView();
document.documentElement.dataset.ready = "true";
