// One run, or with `against` two side by side: curves, results and settings.

import { call, get, query, url } from "../api.js";
import { drawCurves } from "../curves.js";
import { $, fill, h } from "../dom.js";
import * as format from "../format.js";
import { goTo, parameters, subject } from "../links.js";
import { loadOwners } from "../owners.js";
import { aside, badge, card, empty, notice, table, tile, warnings } from "../parts.js";
import { comparisonParts, readComparison } from "../run_comparison.js";
import { doubts, reasonsCard, totalsOf } from "../run_losses.js";
import { control, episodesPath, figuresOf, isEvaluation, jobOf, kindOf, lack, lossesOf } from "../runs.js";
import { ownerOf, playedOf, readJobs, runPath, statusOf } from "../runs.js";
import { action, confirmed, every, start } from "../shell.js";

/** An evaluation plays several episodes at once, so its last points arrive out of order. */
const REREAD_POINTS = 64;
const RESULTS = [
  "episodes",
  "failed",
  "crashed",
  "forfeited",
  "mistakes",
  "mean_score",
  "mean_score_floor",
  "ci95",
  "mean_reward",
  "reward_ci95",
  "success_rate",
  "safety",
  "untrained",
  "constant",
  "counts",
  "tokens",
  "unanswered",
];

const asked = [
  [subject, parameters.owner],
  [parameters.against, parameters.against_owner],
].filter(([id]) => id);
let me, drawn, compared;
let runs = [];

/** Loads a run and its points by step. Until the run ends or is resumed, only new points are fetched. */
async function read([id, owner], index) {
  const known = runs[index];
  const first = Math.max(0, (known?.last ?? 0) - REREAD_POINTS);
  let run = await get(url`/v1/runs/${id}`, { owner, first });
  const isGoingOn = known?.status === "running" && run.status === "running";
  if (first && !isGoingOn && run.updated_at !== known.updated_at) run = await get(url`/v1/runs/${id}`, { owner });
  const points = known?.points ?? new Map();
  for (const { step, values } of run.points) points.set(step, values);
  return { ...run, points, last: run.points.at(-1)?.step };
}

/** Flattens nested objects, joining their names with dots. */
function flat(object, prefix = "") {
  const isNested = (item) => item?.constructor === Object;
  return Object.entries(object).flatMap(([name, item]) =>
    isNested(item) ? flat(item, `${prefix}${name}.`) : [[prefix + name, item]],
  );
}

/** Builds a column for each run. With two runs, differing values are bold, and come first if `differencesFirst`. */
function sideBySide(label, objects, differencesFirst) {
  const values = objects.map((each) => new Map(flat(each)));
  const text = (index, name) => format.value(values[index].get(name));
  const differs = (name) => text(0, name) !== text(values.length - 1, name);
  const names = [...new Set(values.flatMap((each) => [...each.keys()]))];
  if (differencesFirst) names.sort((a, b) => differs(b) - differs(a));
  const column = (run, index) => [
    runs.length > 1 ? run.run_id : "Value",
    (name) => h(differs(name) ? "strong" : "span", {}, text(index, name)),
    "wrap",
  ];
  return names.length
    ? h("div", { class: "view-table" }, table(label, [["Name", (name) => name], ...runs.map(column)], names))
    : null;
}

function results(run) {
  const figures = totalsOf(run);
  const usual = RESULTS.filter((name) => figures[name] != null).map((name) => [name, figures[name]]);
  return ["eval", "reinforce", "grpo"].includes(run.kind) ? Object.fromEntries(usual) : run.summary;
}

function progress(run) {
  const planned = run.kind === "eval" ? run.settings.episodes : run.settings.updates;
  const note = planned == null ? "" : `of ${format.value(planned)}`;
  if (!isEvaluation(run)) return tile("Updates", format.number(run.points.size), note);
  const totals = { episodes: run.points.size, ...totalsOf(run) };
  const lost = lossesOf(totals);
  const notes = [note, lost].filter(Boolean).join("; ");
  return tile("Episodes played", format.number(playedOf(totals)), notes, lost && "warning");
}

function tiles(run) {
  const figures = figuresOf(run);
  const rough = (value) => (typeof value === "number" ? format.about(value) : format.DASH);
  const interval = (ends) =>
    Array.isArray(ends) ? `95% interval ${ends.map(rough).join(" to ")}` : "of the whole run, when it ends";
  return [
    progress(run),
    tile(
      "Mean score",
      rough(figures.mean_score),
      figures.mean_score != null && !figures.ci95 ? "playing greedily" : interval(figures.ci95),
    ),
    figures.crashed > 0 && tile("Score floor", rough(figures.mean_score_floor), "with each crash as a loss"),
    tile("Mean reward", rough(figures.mean_reward), interval(figures.reward_ci95)),
    ...[figures.untrained, figures.constant].map(
      (other) => other && tile(`Gain over ${other.name}`, rough(other.gain), interval(other.gain_ci95)),
    ),
    tile("Last heard from", format.ago(run.updated_at), `began ${format.moment(run.created_at)}`),
  ];
}

async function deleteRun(run) {
  const question =
    `Delete the run ${run.run_id}? Its settings, curves and results go for good, and its open sessions are closed. ` +
    "Its episodes, their grades and its files, such as checkpoints and adapters, stay. The episodes keep its name " +
    "as their label, so a new run of the same name and owner would list them among its own.";
  if (!(await confirmed(question, "Delete the run"))) return;
  await call("DELETE", url`/v1/runs/${run.run_id}` + query({ owner: run.owner }));
  goTo("/ui/runs");
}

/** An evaluation of several environments has no episodes of its own, but a run for each. */
function links(run) {
  const link = (text, href) => h("a", { class: "button", href }, text);
  if (run.kind === "eval-suite") {
    const parts = Object.entries(run.summary.runs ?? {});
    return parts.map(([env, run_id]) => link(`Its run on ${env}`, runPath({ run_id, owner: run.owner })));
  }
  const pages = { episodes: "Its episodes", stats: "Statistics", scan: "Ask the judge" };
  return Object.entries(pages).map(([page, text]) => link(text, episodesPath(page, run)));
}

const byOwner = (run, job) => (me.access === "keys" && me.admin ? `, by ${ownerOf(run, job)}` : "");

function showOne(run, service) {
  const job = jobOf(run, service);
  const button = control(run, job, refresh);
  if (button) button.className = "primary";
  const isUnderWay = job && job.status !== "ended";
  const onclick = action(() => deleteRun(run));
  const remove = h("button", { class: "danger", "data-key": "delete", onclick }, "Delete");
  fill($("title"), run.run_id, badge(statusOf(run, job)));
  fill($("about"), `${kindOf(run)} on ${run.env}${byOwner(run, job)}`);
  fill($("controls"), button, !isUnderWay && remove);
  fill($("links"), links(run));
  $("ways").hidden = false;
  $("search").hidden = run.kind === "eval-suite";
  const failure =
    run.status === "failed" &&
    notice("bad", "The run failed.", format.sentence(format.value(run.summary.reason ?? "Its own log says why.")));
  const waiting = job?.status === "queued" && lack(job.queue, service);
  fill($("notices"), failure, doubts(run, job), warnings(run.summary.warnings), waiting);
  fill($("tiles"), tiles(run));
  fill($("reasons"), reasonsCard(run));
}

async function showTwo(service) {
  const job = (run) => jobOf(run, service);
  const about = (run) => [
    h("a", { href: runPath(run) }, run.run_id),
    ` (${kindOf(run)} on ${run.env}, ${statusOf(run, job(run))}${byOwner(run, job(run))})`,
  ];
  fill($("title"), "Comparison");
  fill($("about"), about(runs[0]), " and ", about(runs[1]));
  fill(
    $("notices"),
    runs.flatMap((run) => doubts(run, job(run), true)),
  );
  const version = runs.map((run) => (run.status === "running" ? run.status : run.updated_at)).join();
  if (version === compared) return;
  fill($("comparison"), comparisonParts(await readComparison(...runs)));
  $("comparison").hidden = false;
  compared = version;
}

async function refresh() {
  const [service, ...fresh] = await Promise.all([readJobs(me), ...asked.map(read)]);
  runs = fresh;
  if (runs.length > 1) await showTwo(service);
  else showOne(runs[0], service);
  fill($("results"), sideBySide("Results", runs.map(results), false) ?? aside("They are here when the run has ended."));
  fill(
    $("settings"),
    sideBySide(
      "Settings",
      runs.map((run) => run.settings),
      true,
    ) ?? aside("None were recorded."),
  );
  const version = runs.map((run) => run.updated_at).join();
  if (version === drawn) return;
  drawn = version;
  const curves = await drawCurves($("curves"), runs);
  $("smoothing").hidden = !curves;
  fill(
    $("no-curves"),
    !curves && card(null, empty("No points yet", "The curves begin with the first episode or update.")),
  );
}

start(async (visitor) => {
  me = visitor;
  document.title = `${subject} · envhost`;
  $("search").onsubmit = action(() => goTo(episodesPath("episodes", runs[0], { q: $("search").elements.q.value })));
  await loadOwners(me);
  await every(2, refresh);
});
