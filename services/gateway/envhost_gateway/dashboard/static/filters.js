// The episode filters, which the list, statistics and scan pages all read from the URL.

import { query } from "./api.js";
import { h } from "./dom.js";
import { HERE, parameters } from "./links.js";
import { ownerName } from "./owners.js";

const shortId = (id) => `…${id.slice(-10)}`;
const either = (yes, no) => (value) => (["true", "1", "yes", "on"].includes(value.toLowerCase()) ? yes : no);

/**
 * The description of each filter. Other URL parameters, such as utm_source, are ignored, or the gateway would refuse
 * them.
 */
const WORDS = {
  env: (name) => `Environment ${name}`,
  env_version: (version) => `Version ${version}`,
  task: (task) => `Task ${task}`,
  split: (split) => `Split ${split}`,
  seed: (seed) => `Seed ${seed}`,
  owner: (id) => `Owner ${ownerName(id)}`,
  status: (status) => `Status ${status === "abandoned" ? "abandoned or forfeited" : status}`,
  label: (label) => `Label ${label}`,
  min_score: (score) => `Score from ${score}`,
  max_score: (score) => `Score up to ${score}`,
  scored: either("With a score", "Without a score"),
  forks: either("With forks", "No forks"),
  parent: (id) => `Forks of ${shortId(id)}`,
  group_of: (id) => `The group of ${shortId(id)}`,
  mismatch: either("Replay differed", "Replay did not differ"),
  id: (part) => `Id ${part}`,
  q: (text) => `Contains “${text}”`,
};

export const filters = Object.fromEntries(
  Object.keys(WORDS)
    .filter((name) => parameters[name]?.length)
    .map((name) => [name, parameters[name]]),
);

/** Shows each active filter as a link that removes it. The link keeps the page's `other` parameters. */
export function filterTags(chosen, other = {}) {
  const tag = (name, value) => {
    const rest = { ...chosen, [name]: [chosen[name]].flat().filter((each) => each !== value), ...other };
    const text = WORDS[name](value);
    const link = { class: "tag removable", href: HERE + query(rest), title: `Remove this filter: ${text}` };
    return h("a", link, `${text} ✕`);
  };
  const tags = Object.entries(chosen).flatMap(([name, values]) => [values].flat().map((value) => tag(name, value)));
  return h("div", { class: "tags", role: "group", "aria-label": "Filters in force" }, tags);
}
