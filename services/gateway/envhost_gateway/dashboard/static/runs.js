// Runs, as their list and their page both show them.

import { get, post, query, url } from "./api.js";
import { ownerName } from "./owners.js";
import { notice, withCode } from "./parts.js";
import { rowButton } from "./shell.js";

/** Matches the status in a report. The first release marked every finished run `done`, even with failed episodes. */
const MAX_LOST_SHARE = 0.1;

const KINDS = new Map([
  ["eval", "Evaluation"],
  ["eval-suite", "Evaluation of several environments"],
  ["reinforce", "REINFORCE"],
  ["grpo", "GRPO"],
]);

export const kindOf = (run) => KINDS.get(run.kind) ?? run.kind;
export const queueOf = (kind) => (kind === "eval" ? "evaluations" : "training");
export const figuresOf = (run) => run.summary.assessment ?? run.summary;
export const isEvaluation = (run) => ["eval", "eval-suite"].includes(run.kind);
/** Counts the episodes that were played, excluding those interrupted by an outage. */
export const playedOf = (counts) => counts.episodes - (counts.failed ?? 0);

/** Summarizes an evaluation's unfinished episodes, such as "3 crashed and 1 failed", or returns "". */
export function lossesOf(counts) {
  const lost = ["crashed", "failed"].filter((ending) => typeof counts[ending] === "number" && counts[ending] > 0);
  return lost.map((ending) => `${counts[ending]} ${ending}`).join(" and ");
}

/** A run's page, perhaps beside another run. */
export function runPath(run, other) {
  return url`/ui/runs/${run.run_id}` + query({ owner: run.owner, against: other?.run_id, against_owner: other?.owner });
}

/** A page of the run's own episodes. Other owners may have runs of the same name. */
export const episodesPath = (page, run, more = {}) =>
  `/ui/${page}${query({ label: `run=${run.run_id}`, owner: run.owner, ...more })}`;

/** Loads the runs that the service plays itself, and the capacity of its workers. This requires an admin. */
export const readJobs = (me) => (me.admin ? get("/v1/run-jobs") : { jobs: [], runners: null });

export const jobOf = (run, { jobs }) => jobs.find((job) => job.run_id === run.run_id && job.owner === run.owner);

/** In `keys` mode, a run that the service plays is owned by a key that is named after it. */
export const ownerOf = (run, job) => (job && run.owner !== "local" ? "the service" : ownerName(run.owner));

export function statusOf(run, job) {
  if (job && job.status !== "ended") return job.status;
  const { episodes, failed = 0, crashed = 0 } = run.summary;
  const hasLostMany = isEvaluation(run) && failed + crashed > MAX_LOST_SHARE * episodes;
  return run.status === "done" && hasLostMany ? "degraded" : run.status;
}

/** Resuming a finished run replays only its failed episodes. */
export function canResume(run, job) {
  return job?.status === "ended" && (!["done", "degraded"].includes(run.status) || run.summary.failed > 0);
}

/** The button that stops or resumes a run, if the service plays it. */
export function control(run, job, refresh) {
  const button = (text, verb) =>
    rowButton(text, run.run_id, () => post(url`/v1/run-jobs/${run.run_id}/${verb}`).then(refresh));
  if (["queued", "running"].includes(job?.status)) return button("Stop", "stop");
  return canResume(run, job) && button("Resume", "resume");
}

/** Tells the user which worker to start, if none serves the queue. */
export function lack(queue, { runners }) {
  if (!runners || runners[queue]) return null;
  const worker = "`python -m envhost_worker` with `ENVHOST_URL` and this service's stores";
  if (queue !== "training")
    return notice("warning", "No worker can evaluate.", withCode(`A run waits until you start ${worker}.`));
  const remedy = `A run waits until you install the train extra (\`pip install '.[train]'\`) and restart \`envhost up\`, or start ${worker}.`;
  return notice("warning", "No worker can train.", withCode(remedy));
}
