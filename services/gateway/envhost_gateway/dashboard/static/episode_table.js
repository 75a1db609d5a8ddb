// The table of episodes, on their list and on the overview.

import { h } from "./dom.js";
import { statusBadge } from "./episodes.js";
import * as format from "./format.js";
import { ownerName } from "./owners.js";
import { badge, episodeLink, episodePath, labels, reward, score, table, when } from "./parts.js";

/** Where a search found `text`, with a link to that step. */
function excerpt({ episode_id: id, match }, text) {
  const start = match.excerpt.toLowerCase().indexOf(text.toLowerCase());
  const [before, end] = [match.excerpt.slice(0, start), start + text.length];
  const marked =
    start < 0 ? match.excerpt : [before, h("mark", {}, match.excerpt.slice(start, end)), match.excerpt.slice(end)];
  const place = h("a", { href: episodePath(id, match.step) }, `Step ${match.step}, ${match.part}`);
  return h("div", {}, place, h("span", { class: "excerpt" }, marked));
}

/** Owners are shown only to an admin, and only if keys own episodes. A search's excerpts replace the labels. */
export function episodeTable(episodes, me, text = null) {
  const fork = (each) => each.parent && h("small", {}, " fork");
  const scenario = (each) => [each.env, each.task && h("span", { class: "muted" }, ` / ${each.task}`)];
  const hasOwners = me.admin && episodes.some((each) => each.owner !== "local");
  const status = (each) =>
    h("span", { title: each.reason }, statusBadge(each), each.mismatch && [" ", badge("mismatch")]);
  const columns = [
    ["Episode", (each) => [episodeLink(each.episode_id), fork(each)]],
    ["Environment", scenario, "wrap brief"],
    ["Status", status],
    ["Steps", (each) => format.number(each.last_step), "number"],
    ["Reward", (each) => (each.reward == null ? format.DASH : reward(each.reward)), "number"],
    ["Score", (each) => score(each.score)],
    text ? ["Found in", (each) => excerpt(each, text), "wrap"] : ["Labels", (each) => labels(each.labels), "wrap"],
    hasOwners && ["Owner", (each) => ownerName(each.owner), "wrap brief"],
    ["Last active", (each) => when(each.updated_at)],
  ];
  return table("Episodes", columns.filter(Boolean), episodes);
}
