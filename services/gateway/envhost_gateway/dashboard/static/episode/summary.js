// The top of an episode's page: how it ended, what it is, and whether its replay differed.

import { $, fill, h } from "../dom.js";
import { differencePath, endingNotice, forkNotice, statusBadge } from "../episodes.js";
import * as format from "../format.js";
import { ownerName } from "../owners.js";
import { episodePath, facts, folded, json, labels, notice, reward, score, table } from "../parts.js";

export function showSummary(episode) {
  const { episode_id: id, env, task, parent, options } = episode;
  document.title = `${env} ${id.slice(-10)} · envhost`;
  fill($("title"), task ? `${env} / ${task}` : env, statusBadge(episode));
  fill($("identity"), id);
  fill($("ending"), endingNotice(episode), forkNotice(episode));
  const about = facts([
    ["Score", score(episode.score)],
    ["Success", format.value(episode.success)],
    [episode.status === "live" ? "Reward so far" : "Total reward", reward(episode.reward)],
    ["Steps", format.number(episode.last_step)],
    ["Duration", format.duration(episode.updated_at - episode.created_at)],
    ["Version", episode.env_version],
    episode.code_digest && ["Code", h("span", { class: "mono" }, episode.code_digest)],
    ["Split", episode.split],
    ["Seed", String(episode.seed)],
    ["Began", h("span", { title: format.moment(episode.created_at) }, format.ago(episode.created_at))],
    ["Owner", h("span", { title: episode.owner }, ownerName(episode.owner))],
    episode.session_id && ["Session", h("span", { class: "mono" }, episode.session_id)],
    parent && ["Forked from", origin(id, parent)],
    Object.keys(episode.labels).length && ["Labels", labels(episode.labels)],
  ]);
  fill($("about"), about);
  fill($("options"), Object.keys(options).length ? folded("Options", json(options)) : null);
  if (episode.mismatch) showMismatch(id, episode.mismatch);
}

function origin(id, { episode_id: parent, step }) {
  const link = h("a", { href: episodePath(parent, step) }, `step ${step} of its parent`);
  return h("span", {}, link, " · ", h("a", { href: differencePath(parent, id) }, "Compare"));
}

function showMismatch(id, { step, differences, repeatable }) {
  const cause = repeatable
    ? "Another session may have changed its outcomes, so do not train on it."
    : "A second replay differed from the first, so the environment is not deterministic.";
  const link = h("a", { href: episodePath(id, step) }, "Go to that step");
  const columns = [
    ["Part", ([part]) => part],
    ["Stored", ([, both]) => h("code", {}, both.stored), "wrap"],
    ["Replayed", ([, both]) => h("code", {}, both.replayed), "wrap"],
  ];
  const warning = notice("bad", `A replay of this episode differed at step ${step}.`, cause, " ", link);
  const shown = h("section", { class: "card" }, table("Differences", columns, Object.entries(differences)));
  fill($("mismatch"), h("div", { class: "stack tight" }, warning, shown));
}
