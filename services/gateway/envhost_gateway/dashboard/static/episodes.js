// Episodes and steps, as several pages show them.

import { query } from "./api.js";
import { commandOf } from "./calls.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, episodePath, notice, reward } from "./parts.js";

const LONGEST_GIST = 120;
/** The prefix of a forfeited episode's reason. It must match `envhost_store.records.FORFEITED`. */
const FORFEITED = "forfeited: ";

/** Where a tab remembers its playground session. */
export const sessionSlot = (env) => `envhost.session.${env}`;
export const PLAYGROUND_LABELS = { source: "playground" };

/** The part of a step that an agent sees. A foreign server may state its task only in the metadata. */
export const observed = (env, { observation, metadata }) =>
  env?.foreign && !Object.keys(observation).length ? metadata : observation;

export const differencePath = (left, right) => `/ui/difference${query({ left, right })}`;

const isForfeited = ({ status, reason }) => status === "abandoned" && Boolean(reason?.startsWith(FORFEITED));
export const statusBadge = (episode) =>
  isForfeited(episode) ? h("span", { class: "badge bad" }, "forfeited") : badge(episode.status);

/** Explains why an episode ended early, and how that affects its score. */
export function endingNotice(episode) {
  const { status, reason, score: value } = episode;
  if (isForfeited(episode)) {
    const cause = format.sentence(reason.slice(FORFEITED.length));
    return notice("bad", "The agent forfeited this episode.", cause, " It has no score, and counts as a failure.");
  }
  if (status === "truncated") return notice("warning", "This episode was cut short", "before it came to its own end.");
  if (!reason) return null;
  const unscored = value == null ? ", so it has no score" : "";
  if (status === "abandoned") {
    const meaning = ` The agent had not finished${unscored}.`;
    return notice("warning", "This episode was abandoned.", format.sentence(reason), meaning);
  }
  if (status === "lost") {
    const meaning = ` The service could not keep it or go on with it${unscored}. That says nothing about the agent.`;
    return notice("bad", "This episode was lost.", format.sentence(reason), meaning);
  }
  return notice("warning", "Some of its steps cannot be read.", format.sentence(reason));
}

export const forkNotice = (episode) =>
  episode.labels["envhost.fork"] === "unverified" &&
  notice(
    "warning",
    "This fork is unverified.",
    "If the server makes hidden random choices that ignore the seed, this fork's problem differs from its parent's.",
  );

/** Summarizes an action. A choice or a command is shown in full, and a long text is shown only by its field's name. */
export function gist(action) {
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
