// One run, or with `against` two side by side: curves, results and settings.

import { get, query, url } from "../api.js";
import { drawCurves } from "../curves.js";
import { $, fill, h } from "../dom.js";
import * as format from "../format.js";
import { parameters, subject } from "../links.js";
import { aside, badge, card, empty, notice, table, tile, warnings } from "../parts.js";
import { control, figuresOf, jobOf, kindOf, lack, lossesOf, readJobs, runPath, statusOf } from "../runs.js";
import { every, start } from "../shell.js";

/** An evaluation plays several episodes at once, so its last points arrive out of order. */
const REREAD_POINTS = 64;
const RESULTS = [
  "episodes",
  "failed",
  "crashed",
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
let me, drawn;
let runs = [];

/** A run with its points by step. While its status is the same, only the newer points are fetched. */
async function read([id, owner], index) {
  const known = runs[index];
  const first = Math.max(0, (known?.last ?? 0) - REREAD_POINTS);
  let run = await get(url`/v1/runs/${id}`, { owner, first });
  if (first && run.status !== known.status) run = await get(url`/v1/runs/${id}`, { owner });
  const points = known?.points ?? new Map();
  for (const { step, values } of run.points) points.set(step, values);
  return { ...run, points, last: run.points.at(-1)?.step };
}

/** Nested objects as one level, with dots in the names. */
function flat(object, prefix = "") {
  const isNested = (item) => item?.constructor === Object;
  return Object.entries(object).flatMap(([name, item]) =>
    isNested(item) ? flat(item, `${prefix}${name}.`) : [[prefix + name, item]],
  );
}

/** A column for each run. Of two, values that differ are bold, and come first if `differencesFirst`. */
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

/** An evaluation's totals, which until it has ended are added up from its points. */
function totalsOf(run) {
  if (run.kind !== "eval" || run.summary.episodes != null || !run.points.size) return figuresOf(run);
  const sum = (name) => [...run.points.values()].reduce((total, values) => total + (values[name] ?? 0), 0);
  const tokens = { prompt: sum("prompt_tokens"), completion: sum("completion_tokens") };
  const episodes = run.points.size - sum("under_way");
  return { episodes, failed: sum("failed"), crashed: sum("crashed"), tokens, ...figuresOf(run) };
}

/** Why a run's figures are not to be taken at face value. */
function doubts(run, name) {
  const totals = totalsOf(run);
  const lost = lossesOf(totals);
  const silence = "Its process has fallen silent. If it was killed, run its command again with the same --out.";
  return [
    run.status === "interrupted" && notice("warning", `${name} was interrupted.`, silence),
    lost !== "" &&
      notice(
        run.status === "degraded" ? "bad" : "warning",
        `${name} lost episodes: of ${format.value(totals.episodes)}, ${lost}.`,
        "The mean score leaves them out.",
      ),
  ];
}

function results(run) {
  const figures = totalsOf(run);
  const usual = RESULTS.filter((name) => figures[name] != null).map((name) => [name, figures[name]]);
  return ["eval", "reinforce", "grpo"].includes(run.kind) ? Object.fromEntries(usual) : run.summary;
}

function tiles(run) {
  const [unit, planned] = run.kind === "eval" ? ["Episodes", run.settings.episodes] : ["Updates", run.settings.updates];
  const figures = figuresOf(run);
  const ended = (run.kind.startsWith("eval") ? totalsOf(run).episodes : null) ?? run.points.size;
  const rough = (value) => (typeof value === "number" ? format.about(value) : format.DASH);
  const interval = (ends) =>
    Array.isArray(ends) ? `95% interval ${ends.map(rough).join(" to ")}` : "of the whole run, when it ends";
  return [
    tile(unit, format.value(ended), planned == null ? "" : `of ${format.value(planned)}`),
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

function showOne(run, service) {
  const job = jobOf(run, service);
  const episodes = h(
    "a",
    { class: "button", href: `/ui/episodes${query({ label: `run=${run.run_id}` })}` },
    "Its episodes",
  );
  const button = control(run, job, refresh);
  if (button) button.className = "primary";
  fill($("title"), run.run_id, badge(statusOf(run, job)));
  fill($("about"), `${kindOf(run)} on ${run.env}`);
  fill($("controls"), episodes, button);
  const failure =
    run.status === "failed" &&
    notice("bad", "The run failed.", format.value(run.summary.reason ?? "Its own log says why."));
  const waiting = job?.status === "queued" && lack(job.queue, service);
  fill($("notices"), failure, doubts(run, "The run"), warnings(run.summary.warnings), waiting);
  fill($("tiles"), tiles(run));
}

function showTwo(service) {
  const about = (run) => [
    h("a", { href: runPath(run) }, run.run_id),
    ` (${kindOf(run)} on ${run.env}, ${statusOf(run, jobOf(run, service))})`,
  ];
  fill($("title"), "Comparison");
  fill($("about"), about(runs[0]), " and ", about(runs[1]));
  fill(
    $("notices"),
    runs.flatMap((run) => doubts(run, run.run_id)),
  );
}

async function refresh() {
  const [service, ...fresh] = await Promise.all([readJobs(me), ...asked.map(read)]);
  runs = fresh;
  if (runs.length > 1) showTwo(service);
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
  await every(2, refresh);
});
