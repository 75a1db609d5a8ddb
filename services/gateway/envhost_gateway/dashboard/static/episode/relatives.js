// The cards that list the episodes to compare an episode with: its group and its forks.

import { get, query } from "../api.js";
import { $, fill, h } from "../dom.js";
import { differencePath, statusBadge } from "../episodes.js";
import * as format from "../format.js";
import { aside, episodeLink, score } from "../parts.js";

const SHOWN = 16;

export async function showForks({ episode_id: id }) {
  const { episodes, next_cursor: more } = await get("/v1/episodes", { parent: id, limit: SHOWN });
  const entries = episodes.map((fork) => entry(id, fork, `from step ${fork.parent.step}`));
  const all = more && listLink("All forks", { parent: id });
  fill($("forks"), entries.length || more ? [entries, all] : aside("None. Try another action at a step to make one."));
}

/** For an episode in a run, the group is limited to that run, because other runs may play the same scenario. */
export async function showGroup({ episode_id: id, labels: { run }, owner }) {
  const ofRun = run === undefined ? {} : { label: `run=${run}`, owner };
  const { episodes, next_cursor: more } = await get("/v1/episodes", { group_of: id, ...ofRun, limit: SHOWN });
  const others = episodes.filter((each) => each.episode_id !== id);
  const note = (each) => format.count(each.last_step, "step") + (each.parent ? ", a fork" : "");
  const where = ofRun.label ? ` of the run ${run}` : "";
  const who = others.length || more ? `Other episodes${where} with` : `No other episode${where} has`;
  fill(
    $("group"),
    aside(`${who} the same task, split, seed and options.`),
    others.map((each) => entry(id, each, note(each))),
    ofRun.label && more && listLink("All of this run", { group_of: id, ...ofRun }),
    (ofRun.label || more) && listLink(ofRun.label ? "The group in all runs" : "The whole group", { group_of: id }),
  );
}

const listLink = (text, filters) => h("p", {}, h("a", { href: `/ui/episodes${query(filters)}` }, text));

function entry(id, other, note) {
  const name = h("span", { class: "grow" }, episodeLink(other.episode_id), " ", h("small", {}, note));
  const outcome = other.score == null ? statusBadge(other) : score(other.score);
  const label = `Compare with ${other.episode_id.slice(-10)}`;
  const compare = h("a", { href: differencePath(id, other.episode_id), "aria-label": label }, "Compare");
  return h("div", { class: "entry" }, h("div", { class: "relative" }, name, outcome, compare));
}
