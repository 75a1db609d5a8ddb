// The list of grading jobs.

import { get, post, query, url } from "../api.js";
import { $, fill, h } from "../dom.js";
import { shortened } from "../format.js";
import { parameters } from "../links.js";
import { loadOwners, ownerName } from "../owners.js";
import { badge, empty, episodeLink, markTab, pager, score, table, when, withCode } from "../parts.js";
import { every, rowButton, start } from "../shell.js";

const statuses = parameters.status ?? [];
const retry = (job) => rowButton("Retry", job.job_id, () => post(url`/v1/jobs/${job.job_id}/retry`).then(refresh));

let showsOwners = false;

function grader(job) {
  if (job.rubric == null) return [job.grader, " ", h("small", {}, job.version)];
  return h("a", { href: `/ui/scan${query({ scan: job.version })}` }, `“${shortened(job.rubric, 80)}”`);
}

const columns = () => [
  ["Status", (job) => badge(job.status)],
  ["Grader or question", grader, "wrap"],
  ["Environment", (job) => job.env],
  ["Episode", (job) => episodeLink(job.episode_id)],
  ...(showsOwners ? [["Owner", (job) => ownerName(job.owner)]] : []),
  ["Tries", (job) => job.tries, "number"],
  ["Grade or reason", (job) => job.reason ?? score(job.value), "wrap"],
  ["Updated", (job) => when(job.updated_at)],
  ["", (job) => job.status === "failed" && retry(job), "number"],
];

function nothing() {
  const all = h("a", { href: "/ui/jobs" }, "See all jobs");
  if (statuses.length) return empty(`No job is ${statuses.join(" or ")}`, all);
  const open = h("a", { href: "/ui/episodes?status=finished" }, "Open a finished episode");
  return empty("No jobs yet", open, withCode(" and press Grade, or name `graders` in a reset."));
}

async function refresh() {
  const { jobs, next_cursor: next } = await get("/v1/jobs", { status: statuses, cursor: parameters.cursor, limit: 50 });
  fill($("jobs"), jobs.length ? table("Jobs", columns(), jobs) : nothing());
  pager($("pager"), parameters, next);
}

start(async (me) => {
  for (const status of statuses.length ? statuses : [null]) markTab($("statuses"), "status", status);
  showsOwners = me.admin && me.access === "keys";
  await loadOwners(me);
  await every(2, refresh);
});
