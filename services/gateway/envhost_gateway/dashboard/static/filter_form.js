// The form that filters episodes. It also keeps and shows the URL's filters for which it has no control.

import { environments, get, query } from "./api.js";
import { $, fill, h, offer } from "./dom.js";
import { filterTags } from "./filters.js";
import { HERE, goTo } from "./links.js";
import { knownOwners, ownerName } from "./owners.js";

const SUGGESTED_RUNS = 100;
const form = $("filters");

const choices = (values, name = String) => [
  ["", "Any"],
  ...[...new Set(values)].filter(Boolean).map((value) => [value, name(value)]),
];

/** An empty field is always shown, so that the user can add another filter. */
function labelFields(labels) {
  const attributes = {
    name: "label",
    list: "run-labels",
    placeholder: "run=NAME",
    pattern: ".+[=:].*",
    title: "NAME=VALUE",
  };
  const field = (value, index) =>
    h("label", { class: "field" }, index ? "And label " : "Label ", h("input", { ...attributes, value }));
  return [...labels, ""].map(field);
}

/** The URL may contain a value that the menu lacks, such as two statuses or a removed environment. */
function choose(control, value) {
  const text = [value ?? ""].flat().join(" or ");
  control.value = text;
  if (control.value !== text && control.tagName === "SELECT") control.append(h("option", { selected: true }, text));
}

function chosen() {
  const data = new FormData(form);
  const statuses = data.get("status")?.split(" or ");
  return { ...Object.fromEntries(data), label: data.getAll("label"), ...(statuses && { status: statuses }) };
}

async function offerHosted(filters) {
  const { env, task } = form.elements;
  const [envs, { runs }] = await Promise.all([environments(), get("/v1/runs", { limit: SUGGESTED_RUNS })]);
  offer(env, choices([...envs.map(({ name }) => name), env.value]), env.value);
  fill(
    $("run-labels"),
    [...new Set(runs.map((run) => run.run_id))].map((id) => h("option", { value: `run=${id}` })),
  );
  if (!task) return;
  const tasks = () =>
    envs.filter((each) => [each.name, ""].includes(env.value)).flatMap((each) => each.tasks.map(({ id }) => id));
  offer(task, choices([...tasks(), filters.task]), task.value);
  env.onchange = () => offer(task, choices(tasks()));
}

/** `other` lists the page's parameters that are not filters. The form still works if suggestions fail to load. */
export async function prepareFilters(me, filters, other = {}) {
  for (const name of ["env", "task"]) if (form.elements[name]) offer(form.elements[name], choices([]));
  offer(form.elements.owner, choices([...knownOwners(), filters.owner], ownerName));
  $("owner-field").hidden = !me.admin || form.elements.owner.length < 3;
  for (const control of form.querySelectorAll("[name]")) choose(control, filters[control.name]);
  $("more-filters")?.toggleAttribute("open", HERE === "/ui/episodes" && matchMedia("(min-width: 761px)").matches);
  fill($("labels"), labelFields(filters.label ?? []));
  fill($("in-force"), filterTags(filters, other));
  form.onsubmit = (event) => {
    event.preventDefault();
    goTo(HERE + query({ ...filters, ...chosen(), ...other }));
  };
  await offerHosted(filters).catch(() => null);
}
