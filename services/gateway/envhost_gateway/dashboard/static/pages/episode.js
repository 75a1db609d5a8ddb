// One episode: its steps, its grades and its forks. The link names the step, unless the page follows a live episode.

import { call, environments, get, post, query, thisTab, url } from "../api.js";
import { commandBlock, commandOf, recordedCalls } from "../calls.js";
import { $, fill, h, offer } from "../dom.js";
import { PLAYGROUND_LABELS, forkNotice, observed, sessionSlot, stepLine } from "../episodes.js";
import { showFailures } from "../failures.js";
import * as format from "../format.js";
import { goTo, parameters, showLink, subject } from "../links.js";
import {
  aside,
  badge,
  episodeLink,
  episodePath,
  facts,
  folded,
  json,
  labels,
  notice,
  reward,
  rewardParts,
  score,
  table,
} from "../parts.js";
import { action, confirmed, every, rowButton, start } from "../shell.js";
import { shownTrace } from "../traces.js";
import { View, fields } from "../widgets/view.js";

const PAGE_STEPS = 50;
const QUIET_S = 3;
const NO_STEPS = Number.MAX_SAFE_INTEGER;
const path = url`/v1/episodes/${subject}`;
const view = new View($("view"), false);

let episode;
/** The description of its environment, if that is still hosted. */
let hosted;
/** The path that ends the episode's session, if whoever is looking may do that. */
let endingPath;
let selected = Math.max(0, Number.parseInt(parameters.step) || 0);
let shown;
const steps = new Map();

const pageStart = () => selected - (selected % PAGE_STEPS);
const isLive = () => episode.status === "live";
const isGrading = () => episode.grades.some((grade) => ["queued", "running"].includes(grade.status));

/** Read the episode, with those steps of the selected page, and the one after it, that are not here yet. */
async function load() {
  const last = pageStart() + PAGE_STEPS;
  let first = pageStart();
  for (const number of steps.keys()) if (number < first || number > last) steps.delete(number);
  while (steps.has(first)) first++;
  episode = await get(path, first > last ? { first: NO_STEPS } : { first, last });
  for (const step of episode.steps) steps.set(step.step, step);
}

async function refresh() {
  await load();
  if ($("follow").checked || selected > episode.last_step) selected = episode.last_step;
  if (!steps.has(selected)) await load();
  showSummary();
  showMismatch();
  showGrades();
  await showStep();
}

async function select(number) {
  selected = Math.min(Math.max(0, number), episode.last_step);
  $("follow").checked = false;
  showLink(episodePath(subject, selected));
  await (steps.has(pageStart()) && steps.has(Math.min(selected + 1, episode.last_step)) ? showStep() : refresh());
}

function showSummary() {
  const { env, task, parent, options } = episode;
  document.title = `${env} ${subject.slice(-10)} · envhost`;
  fill($("title"), task ? `${env} / ${task}` : env, badge(episode.status));
  fill($("identity"), subject);
  fill(
    $("ending"),
    episode.reason ? notice("warning", `This episode was ${episode.status}:`, `${episode.reason}.`) : null,
    forkNotice(episode),
  );
  $("following").hidden = !isLive();
  $("end").hidden = !(isLive() && endingPath);
  const origin =
    parent && h("a", { href: episodePath(parent.episode_id, parent.step) }, `step ${parent.step} of its parent`);
  const about = facts([
    ["Score", score(episode.score)],
    ["Success", format.value(episode.success)],
    ["Steps", format.number(episode.last_step)],
    ["Duration", format.duration(episode.updated_at - episode.created_at)],
    ["Version", episode.env_version],
    episode.code_digest && ["Code", h("span", { class: "mono" }, episode.code_digest)],
    ["Split", episode.split],
    ["Seed", String(episode.seed)],
    ["Began", h("span", { title: format.moment(episode.created_at) }, format.ago(episode.created_at))],
    ["Owner", episode.owner],
    episode.session_id && ["Session", h("span", { class: "mono" }, episode.session_id)],
    origin && ["Forked from", origin],
    Object.keys(episode.labels).length && ["Labels", labels(episode.labels)],
  ]);
  fill(
    $("facts"),
    h("div", { class: "stack tight" }, about, Object.keys(options).length ? folded("Options", json(options)) : null),
  );
}

function showMismatch() {
  if (!episode.mismatch) return;
  const { step, differences, repeatable } = episode.mismatch;
  const cause = repeatable
    ? "Another session may have changed its outcomes, so do not train on it."
    : "A second replay differed from the first, so the environment is not deterministic.";
  const link = h("a", { href: episodePath(subject, step) }, "Go to that step");
  const columns = [
    ["Part", ([part]) => part],
    ["Stored", ([, both]) => h("code", {}, both.stored), "wrap"],
    ["Replayed", ([, both]) => h("code", {}, both.replayed), "wrap"],
  ];
  const warning = notice("bad", `A replay of this episode differed at step ${step}.`, cause, " ", link);
  const shown = h("section", { class: "card" }, table("Differences", columns, Object.entries(differences)));
  fill($("mismatch"), h("div", { class: "stack tight" }, warning, shown));
}

function listSteps() {
  const first = pageStart();
  const listed = [...steps.values()]
    .filter(({ step }) => step >= first && step < first + PAGE_STEPS)
    .sort((a, b) => a.step - b.step);
  const line = (step) =>
    stepLine(subject, step, { "aria-current": step.step === selected && "step", "data-step": step.step });
  const jump = (text, number) =>
    h("a", { class: "button", href: episodePath(subject, number), "data-step": number }, text);
  const later = first + PAGE_STEPS <= episode.last_step && [
    jump("Later", first + PAGE_STEPS),
    jump("Last", episode.last_step),
  ];
  fill($("steps"), listed.map(line));
  fill($("pager"), first > 0 && [jump("First", 0), jump("Earlier", first - 1)], later);
}

async function showStep() {
  const [step, next] = [steps.get(selected), steps.get(selected + 1)];
  if (!step) return;
  listSteps();
  if (shown?.step === step && shown.next === next) return;
  shown = { step, next };
  const [list, current] = [$("steps"), $("steps").querySelector("[aria-current]")];
  list.scrollTop = Math.min(
    current.offsetTop,
    Math.max(list.scrollTop, current.offsetTop + 2 * current.offsetHeight - list.clientHeight),
  );
  $("fork").textContent = `Fork from step ${selected}`;
  fill($("step"), stepDetail(step));
  await view.show(episode.env, step.env_version, observed(hosted, step), next?.action);
}

function stepDetail(step) {
  const heading = h("h2", {}, step.step ? `Step ${step.step}` : "Reset", h("small", {}, format.moment(step.at)));
  const given = Object.fromEntries(Object.entries(step.action ?? {}).filter(([, item]) => item !== null));
  const paid = h(
    "div",
    { class: "row" },
    h("h3", {}, "Reward"),
    h("strong", {}, reward(step.reward)),
    rewardParts(step.metadata),
  );
  const command = commandOf(step.action);
  const taken = command == null ? fields(given) : commandBlock(command);
  const outcome = step.action ? [taken, paid] : aside("Below is what the agent saw first.");
  return [
    heading,
    codeChange(step),
    outcome,
    recordedCalls(step),
    shownTrace(step),
    folded("Action and metadata as JSON", json({ action: step.action, metadata: step.metadata })),
  ];
}

function codeChange({ env_version: version, code_digest: digest }) {
  if (version !== episode.env_version)
    return notice("active", `Version ${version} ran this step.`, `The episode began on ${episode.env_version}.`);
  if (digest && digest !== episode.code_digest)
    return notice("warning", "The code changed during this episode.", `This step ran on ${digest}.`);
}

function showGrades() {
  const retry = (grade) =>
    rowButton("Retry", grade.job_id, () => post(url`/v1/jobs/${grade.job_id}/retry`).then(refresh));
  const entry = (grade) => {
    const name = h("span", { class: "grow" }, grade.grader, " ", h("small", {}, grade.version));
    const outcome = grade.status === "done" ? score(grade.value) : badge(grade.status);
    const details = grade.details && Object.keys(grade.details).length ? folded("Details", json(grade.details)) : null;
    const reason = grade.reason && aside(grade.reason);
    return h(
      "div",
      { class: "entry" },
      h("div", { class: "row" }, name, outcome, grade.status === "failed" && retry(grade)),
      reason,
      details,
    );
  };
  const none = isLive() ? "An episode can be graded when it has ended." : "None yet. Pick a grader to ask for one.";
  fill($("grades"), episode.grades.length ? episode.grades.map(entry) : aside(none));
  $("grading").hidden = isLive() || !$("grading").elements.grader.length;
}

async function showForks(me) {
  if (me.access === "public") return $("forks").parentElement.remove();
  const { episodes, next_cursor: more } = await get("/v1/episodes", { parent: subject, limit: 20 });
  const entry = (fork) => {
    const from = h(
      "span",
      { class: "grow" },
      episodeLink(fork.episode_id),
      h("small", {}, ` from step ${fork.parent.step}`),
    );
    return h(
      "div",
      { class: "entry" },
      h("div", { class: "row" }, from, fork.score == null ? badge(fork.status) : score(fork.score)),
    );
  };
  const all = more && h("a", { href: `/ui/episodes${query({ parent: subject })}` }, "All forks");
  fill(
    $("forks"),
    episodes.length || more ? [episodes.map(entry), all] : aside("None. Fork a step to try another action."),
  );
}

async function fork() {
  const { sessions } = await post(`${path}/fork`, { step: selected, labels: PLAYGROUND_LABELS });
  thisTab.setItem(sessionSlot(episode.env), sessions[0].session_id);
  goTo(url`/ui/playground/${episode.env}`);
}

/** A visitor is not told an episode's session, and can end only the one that this tab's playground holds. */
async function findEndingPath() {
  if (episode.session_id) return `${path}/session`;
  const own = isLive() && thisTab.getItem(sessionSlot(episode.env));
  const latest = own && (await get(url`/v1/sessions/${own}`).catch(() => null));
  return latest?.episode_id === subject ? url`/v1/sessions/${own}` : null;
}

async function endSession() {
  if (
    !(await confirmed(
      "End this session? Its agent can take no further step, and the episode is archived as abandoned.",
      "End it",
    ))
  )
    return;
  await call("DELETE", endingPath);
  await refresh();
}

function listen() {
  const go = (number) => action(() => select(number));
  $("fork").onclick = action(fork);
  $("end").onclick = action(endSession);
  $("grading").onsubmit = action(() =>
    post(`${path}/grades`, { grader: $("grading").elements.grader.value }).then(refresh),
  );
  $("follow").onchange = () =>
    showLink(episodePath(subject, $("follow").checked ? null : selected));
  $("steps").parentElement.onclick = (event) => {
    const number = event.target.closest("[data-step]")?.dataset.step;
    if (number && !event.ctrlKey && !event.metaKey) go(Number(number))(event);
  };
  document.body.onkeydown = (event) => {
    const move = { j: 1, k: -1 }[event.key];
    if (move && !event.ctrlKey && !event.metaKey && !event.target.matches("select, textarea"))
      go(selected + move)(event);
  };
}

start(async (me) => {
  const [envs] = await Promise.all([environments(), load()]);
  hosted = envs.find((env) => env.name === episode.env);
  const graders = hosted?.graders ?? [];
  offer(
    $("grading").elements.grader,
    graders.map(({ name }) => [name, name]),
  );
  endingPath = await findEndingPath();
  $("follow").checked = isLive() && !parameters.step;
  listen();
  await every(() => (isLive() || isGrading() ? 1 : QUIET_S), refresh);
  if (me.admin) await every(5, () => showFailures({ env: episode.env, episode_id: subject }));
  await showForks(me).catch((error) => fill($("forks"), aside(error.message)));
});
