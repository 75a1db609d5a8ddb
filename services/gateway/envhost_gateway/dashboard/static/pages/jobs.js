// The list of grading jobs.

import { get, post, url } from "../api.js";
import { $, fill, h } from "../dom.js";
import { parameters } from "../links.js";
import { badge, empty, episodeLink, markTab, pager, score, table, when, withCode } from "../parts.js";
import { every, rowButton, start } from "../shell.js";

const retry = (job) => rowButton("Retry", job.job_id, () => post(url`/v1/jobs/${job.job_id}/retry`).then(refresh));

const COLUMNS = [
  ["Status", (job) => badge(job.status)],
  ["Grader", (job) => [job.grader, " ", h("small", {}, job.version)]],
  ["Environment", (job) => job.env],
  ["Episode", (job) => episodeLink(job.episode_id)],
  ["Tries", (job) => job.tries, "number"],
  ["Grade or reason", (job) => job.reason ?? score(job.value), "wrap"],
  ["Updated", (job) => when(job.updated_at)],
  ["", (job) => job.status === "failed" && retry(job), "number"],
];

function nothing() {
  if (parameters.status) return empty(`No job is ${parameters.status.join(" or ")}`, h("a", { href: "/ui/jobs" }, "See all jobs"));
  const open = h("a", { href: "/ui/episodes?status=finished" }, "Open a finished episode");
  return empty("No jobs yet", open, withCode(" and press Grade, or name `graders` in a reset."));
}

async function refresh() {
  const { status, cursor } = parameters;
  const { jobs, next_cursor: next } = await get("/v1/jobs", { status, cursor, limit: 50 });
  fill($("jobs"), jobs.length ? table("Jobs", COLUMNS, jobs) : nothing());
  pager($("pager"), parameters, next);
}

start(async () => {
  markTab($("statuses"), "status", parameters.status?.[0] ?? null);
  await every(2, refresh);
});
