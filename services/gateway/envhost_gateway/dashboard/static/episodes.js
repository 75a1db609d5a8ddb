// Episodes and steps, as several pages show them.

import { commandOf } from "./calls.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, episodeLink, episodePath, labels, notice, reward, score, table, when } from "./parts.js";

const LONGEST_GIST = 120;

/** Where a tab remembers its playground session. */
export const sessionSlot = (env) => `envhost.session.${env}`;
export const PLAYGROUND_LABELS = { source: "playground" };

/** What an agent is shown of a step. Somebody else's server may state its task in the metadata alone. */
export const observed = (env, { observation, metadata }) =>
  env?.foreign && !Object.keys(observation).length ? metadata : observation;

export const forkNotice = (episode) =>
  episode.labels["envhost.fork"] === "unverified" &&
  notice(
    "warning",
    "This fork is unverified.",
    "If the server draws something hidden without using the seed, this is another game than its parent's.",
  );

export function episodeTable(episodes) {
  const fork = (each) => each.parent && h("small", {}, " fork");
  const columns = [
    ["Episode", (each) => [episodeLink(each.episode_id), fork(each)]],
    ["Environment", (each) => each.env],
    ["Task", (each) => each.task ?? format.DASH],
    ["Status", (each) => [badge(each.status), each.mismatch && [" ", badge("mismatch")]]],
    ["Steps", (each) => format.number(each.last_step), "number"],
    ["Score", (each) => score(each.score)],
    ["Labels", (each) => labels(each.labels), "wrap"],
    ["Last active", (each) => when(each.updated_at)],
  ];
  return table("Episodes", columns, episodes);
}

/** An action in a few words: a choice or a command stands alone, and a long text is only named. */
function gist(action) {
  const command = commandOf(action)?.trim();
  if (command) return `$ ${command.slice(0, LONGEST_GIST).replace(/\n.*/s, " …")}`;
  const part = ([name, item]) => {
    if (typeof item !== "string") return `${name} ${format.value(item)}`;
    return item.includes("\n") ? `${name}, ${format.count(item.trimEnd().split("\n").length, "line")}` : item;
  };
  const { arguments: inner, ...outer } = action;
  const fields = inner?.constructor === Object ? [outer, inner].flatMap(Object.entries) : Object.entries(action);
  const given = fields.filter(([, item]) => ![null, "", false, "call_tool"].includes(item));
  return given.map(part).join(" · ").slice(0, LONGEST_GIST) || "{}";
}

/** A line of a list of steps, which links to that step. */
export function stepLine(episodeId, step, attributes = {}) {
  const what = step.action ? h("span", {}, gist(step.action)) : h("span", { class: "muted" }, "Reset");
  const link = { href: episodePath(episodeId, step.step), ...attributes };
  return h("li", {}, h("a", link, h("span", {}, step.step), what, step.step > 0 && reward(step.reward)));
}
