// One environment: what it is, and how to connect to it.

import { ApiError, environments, query, url } from "../api.js";
import { showConnect } from "../connect/card.js";
import { fieldList } from "../connect/fields.js";
import { $, fill, h } from "../dom.js";
import * as format from "../format.js";
import { subject } from "../links.js";
import { aside, badge, facts, folded, notice, table, warnings } from "../parts.js";
import { every, start } from "../shell.js";
import { foldable } from "../widgets/document.js";

const playPath = (env, fields = {}) => url`/ui/playground/${env.name}` + query(fields);
const range = (ends) => (ends ? ends.map(format.number).join(" to ") : format.DASH);
const entry = (...content) => h("div", { class: "entry" }, content);

function links(env, me) {
  const link = (text, path) => h("a", { class: "button", href: path + query({ env: env.name }) }, text);
  return [
    me.access !== "public" && [link("Episodes", "/ui/episodes"), link("Statistics", "/ui/stats")],
    h("a", { class: "button", href: "#connect" }, "Connect"),
    h("a", { class: "button primary", href: playPath(env) }, "Play"),
  ];
}

const envFacts = (env) =>
  facts([
    ["Reward of a step", range(env.reward_range)],
    ["Score of an episode", range(env.foreign && !env.scored_rewards ? null : env.score_range)],
    ["Most steps", format.number(env.max_steps)],
    env.foreign && ["Served by", "Another OpenEnv server"],
  ]);

function rows(env, task) {
  if (!task.data_digest || !task.sizes) return format.DASH;
  const split = ([name, size]) => {
    const href = size > 0 && playPath(env, { task: task.id, split: name });
    return h(href ? "a" : "span", { class: "tag", href }, `${name} ${format.number(size)}`);
  };
  return h("div", { class: "tags" }, Object.entries(task.sizes).map(split));
}

function tasks(env) {
  const play = (task) => h("a", { href: playPath(env, { task: task.id }), "aria-label": `Play ${task.id}` }, "Play");
  const columns = [
    ["Task", (task) => h("span", { class: "mono" }, task.id)],
    ["Name", (task) => task.name || format.DASH],
    ["Difficulty", (task) => task.difficulty || format.DASH],
    env.tasks.some((task) => task.description) && ["Description", (task) => task.description || format.DASH, "wrap"],
    env.tasks.some((task) => task.data_digest) && ["Rows in the data set", (task) => rows(env, task), "wrap"],
    ["", play, "number"],
  ];
  return [
    env.tasks.length ? table("Tasks", columns.filter(Boolean), env.tasks) : aside("It lists no tasks."),
    Object.entries(env.left_out_tasks).map(([id, reason]) => notice("warning", `${id} is left out.`, reason)),
  ];
}

function tool({ function: { name, description, parameters } }) {
  const names = Object.keys(parameters.properties ?? {});
  return entry(
    h("strong", { class: "mono" }, name),
    h("p", { class: "prose" }, description),
    names.length ? folded(`Takes ${names.join(", ")}`, fieldList(parameters)) : null,
  );
}

function grader(env, { name, version, description }) {
  return entry(
    h("p", {}, h("strong", {}, name), " ", h("small", {}, `version ${version}`)),
    h("p", {}, description),
    name === "judge" && env.rubric ? folded("The rubric", h("p", { class: "prose" }, env.rubric)) : null,
  );
}

function versions(env) {
  const columns = [
    ["Version", ([version]) => version],
    ["Serves", ([version]) => (version === env.version ? "New episodes" : "Episodes that began on it")],
    ["Replicas", ([, replicas]) => replicas, "number"],
  ];
  const earlier = env.earlier_versions.join(" or ");
  return [
    table("Versions", columns, Object.entries(env.versions).toReversed()),
    earlier ? aside(`Version ${env.version} can also continue, fork and grade episodes of version ${earlier}.`) : null,
  ];
}

function show(env, me) {
  const down = notice("bad", "It is down.", "No replica of its newest version answers.");
  document.title = `${env.name} · envhost`;
  fill($("title"), env.name, badge(env.status));
  fill($("description"), env.description);
  fill($("links"), links(env, me));
  fill($("warnings"), env.status === "down" && down, warnings(env.warnings));
  fill($("instructions"), env.instructions || h("span", { class: "muted" }, "It gives no instructions."));
  fill($("facts"), envFacts(env));
  fill($("tasks"), tasks(env));
  fill($("tools"), env.tools.map(tool));
  fill($("options"), fieldList(env.schemas.options) ?? aside("It declares no options."));
  fill($("graders"), env.graders.length ? env.graders.map((each) => grader(env, each)) : aside("It has none."));
  fill($("versions"), versions(env));
  $("schemas").replaceChildren(
    ...Object.entries(env.schemas).map(([name, schema]) => folded(format.words(name), foldable(schema))),
  );
  showConnect(env, me.access === "keys");
}

/** A gateway that has just started lists an environment only once it responds, so the page keeps polling. */
function showAbsence(text) {
  fill($("title"), subject, badge("down"));
  fill($("warnings"), notice("bad", "It is no longer listed.", text));
}

let shown;

async function refresh(me) {
  const env = (await environments()).find((each) => each.name === subject);
  const absence = `This service has no environment '${subject}'. It may have been removed.`;
  const now = JSON.stringify(env ?? null);
  if (!env && !shown) throw new ApiError("not_found", absence);
  if (!env) showAbsence(absence);
  else if (now !== shown) show(env, me);
  shown = now;
}

start(async (me) => {
  await every(5, () => refresh(me));
  if (location.hash === "#connect") $("connect")?.scrollIntoView();
});
