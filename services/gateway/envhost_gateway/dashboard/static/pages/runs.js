// The list of runs, and the form that starts one.

import { environments, get, post } from "../api.js";
import { $, fill, h, offer, say } from "../dom.js";
import * as format from "../format.js";
import { goTo } from "../links.js";
import { loadOwners } from "../owners.js";
import { aside, badge, empty, score, table, when, withCode } from "../parts.js";
import { control, figuresOf, isEvaluation, jobOf, kindOf, lack, lossesOf, ownerOf } from "../runs.js";
import { playedOf, queueOf, readJobs, runPath, statusOf } from "../runs.js";
import { parseJson } from "../schema_controls.js";
import { action, every, start } from "../shell.js";

const MAX_LISTED = 200;
const form = $("start").elements;
const ticked = new Map();
let me, service, hasSeveralOwners;

function tick(run) {
  const key = `${run.owner}/${run.run_id}`;
  const onchange = (event) => {
    if (event.target.checked) ticked.set(key, run);
    else ticked.delete(key);
    $("compare").disabled = ticked.size !== 2;
  };
  return h("input", {
    type: "checkbox",
    checked: ticked.has(key),
    "data-key": key,
    "aria-label": `Compare ${run.run_id}`,
    onchange,
  });
}

const numberOrNull = (value) => (typeof value === "number" ? value : null);
const withRemark = (main, remark) => h("div", {}, main, remark ? h("div", {}, h("small", {}, remark)) : null);

/** If a mean excludes episodes, it is marked, and its lower bound is shown next to it. */
function meanScore(run) {
  const figures = figuresOf(run);
  const floor = figures.crashed ? numberOrNull(figures.mean_score_floor) : null;
  const remarks = [
    lossesOf(figures),
    floor !== null && `floor ${format.about(floor)}`,
    figures.forfeited > 0 && `${figures.forfeited} forfeited`,
  ];
  return withRemark(score(numberOrNull(figures.mean_score)), remarks.filter(Boolean).join(", "));
}

function status(run) {
  const isShort = isEvaluation(run) && run.summary.failed > 0;
  const played = isShort && `${playedOf(run.summary)} of ${run.settings.episodes ?? run.summary.episodes} played`;
  return withRemark(badge(statusOf(run, jobOf(run, service))), played);
}

const owner = (run) => ownerOf(run, jobOf(run, service));
const name = (run) => withRemark(h("a", { href: runPath(run) }, run.run_id), hasSeveralOwners && `by ${owner(run)}`);

const COLUMNS = [
  ["", tick],
  ["Run", name],
  ["Kind", kindOf],
  ["Environment", (run) => run.env],
  ["Policy", ({ settings }) => format.value(settings.model?.name ?? settings.model ?? settings.policy), "wrap"],
  ["Status", status],
  ["Mean score", meanScore],
  ["Mean reward", (run) => format.number(numberOrNull(figuresOf(run).mean_reward)), "number"],
  ["Updated", (run) => when(run.updated_at)],
  ["", (run) => control(run, jobOf(run, service), refresh), "number"],
];

async function refresh() {
  const [listed, jobs] = await Promise.all([get("/v1/runs", { limit: MAX_LISTED + 1 }), readJobs(me)]);
  service = jobs;
  const runs = listed.runs.slice(0, MAX_LISTED);
  hasSeveralOwners = new Set(runs.map(owner)).size > 1;
  const cut = `These are the newest ${MAX_LISTED} runs, and there are more. An older one still opens from its link.`;
  fill($("cut"), listed.runs.length > MAX_LISTED && aside(cut));
  const advice = `${me.admin ? "Press New run, or run" : "Run"} \`envhost eval\` or \`envhost train\`. Their curves appear here as they go.`;
  fill($("runs"), runs.length ? table("Runs", COLUMNS, runs) : empty("No runs yet", withCode(advice)));
  fill($("capacity"), lack(queueOf(form.kind.value), service));
}

function adaptForm() {
  const isEval = form.kind.value === "eval";
  const wanted = { "for-eval": isEval, "for-llm": isEval && form.policy.value === "llm", "for-training": !isEval };
  for (const [id, isWanted] of Object.entries(wanted)) $(id).hidden = $(id).disabled = !isWanted;
  fill($("capacity"), lack(queueOf(form.kind.value), service));
}

function settings() {
  const more = form.more.value.trim() ? parseJson("More settings", form.more.value) : {};
  if (more?.constructor !== Object) throw new Error('More settings must be an object, such as {"seed": 1}.');
  const task = form.task.value || undefined;
  if (form.kind.value !== "eval")
    return { task, model: form.model.value || undefined, updates: form.updates.valueAsNumber, ...more };
  const policy = form.policy.value;
  const model =
    policy === "llm" ? { name: form.model_name.value, base_url: form.base_url.value, ...more.model } : undefined;
  const [episodes, samples] = [form.episodes, form.samples].map((field) => field.valueAsNumber || undefined);
  return { policy, tasks: task && [task], episodes, samples, ...more, model };
}

async function startRun() {
  const body = { kind: form.kind.value, env: form.env.value, run_id: form.run_id.value || null, settings: settings() };
  goTo(runPath(await post("/v1/run-jobs", body)));
}

async function openForm() {
  const envs = await environments();
  const offerTasks = () => {
    const tasks = envs.find(({ name }) => name === form.env.value)?.tasks ?? [];
    offer(form.task, [["", "The environment's default"], ...tasks.map(({ id }) => [id, id])]);
  };
  offer(
    form.env,
    envs.map(({ name }) => [name, name]),
  );
  form.env.onchange = offerTasks;
  offerTasks();
  adaptForm();
  say($("refusal"), null);
  $("starting").showModal();
}

start(async (visitor) => {
  me = visitor;
  $("new").hidden = !me.admin;
  $("new").onclick = action(openForm);
  $("cancel").onclick = () => $("starting").close();
  $("compare").onclick = () => goTo(runPath(...ticked.values()));
  const submit = action(startRun, $("refusal"));
  $("start").onsubmit = (event) => submit(event).then(() => $("refusal").scrollIntoView({ block: "nearest" }));
  form.kind.onchange = form.policy.onchange = adaptForm;
  await loadOwners(me);
  await every(3, refresh);
});
