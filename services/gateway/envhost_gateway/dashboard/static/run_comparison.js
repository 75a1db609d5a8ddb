// The paired difference of two runs. The gateway computes it with the same code as `envhost compare`.

import { get, url } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { notice, tile } from "./parts.js";

const READ_LIMIT_S = 60;

export function readComparison(first, second) {
  const fields = { owner: first.owner, against: second.run_id, against_owner: second.owner };
  return get(url`/v1/runs/${first.run_id}/comparison`, fields, READ_LIMIT_S);
}

/** Uses the same format as `envhost compare`. */
const signed = (value) => (value < 0 ? "" : "+") + value.toFixed(3);
const interval = (ends) => (ends ? `95% interval ${ends.map(signed).join(" to ")}` : "too few pairs for an interval");

function figures(found) {
  const tiles = [
    tile("Score difference", signed(found.score_difference), interval(found.ci95)),
    tile("Reward difference", signed(found.reward_difference), interval(found.reward_ci95)),
    tile("Pairs", format.number(found.pairs), `${format.count(found.unpaired, "scenario")} unpaired`),
  ];
  const tally = `Better on ${found.better}, the same on ${found.same}, worse on ${found.worse}.`;
  const method = `Each difference is ${found.second} minus ${found.first}, paired by task and seed. ${tally}`;
  const doubt = found.degraded && "Many episodes crashed or failed, so this is not a clean comparison.";
  return [
    notice(doubt ? "warning" : "active", found.verdict, doubt),
    h("div", { class: "tiles" }, tiles),
    h("small", {}, method),
    found.warnings.map((text) => h("small", {}, text)),
  ];
}

export function comparisonParts({ differences, comparison, problem }) {
  const isSaid = differences.length > 0 && problem?.startsWith("the runs differ in");
  const cause = isSaid ? "Such runs share no scenario." : problem && `${problem[0].toUpperCase()}${problem.slice(1)}.`;
  return [
    differences.map((text) => h("p", { class: "notice warning" }, text)),
    comparison ? figures(comparison) : notice("warning", "There is no verdict.", cause),
  ];
}
