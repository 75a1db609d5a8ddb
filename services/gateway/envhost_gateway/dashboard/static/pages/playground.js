// The playground. Each tab has its own session in each environment, and resumes it after a reload.

import { environments, get, post, unlessGone, url } from "../api.js";
import { $, fill, h, say } from "../dom.js";
import { PLAYGROUND_LABELS, observed, stepLine } from "../episodes.js";
import { prefixed, subject } from "../links.js";
import { card, empty, episodePath, json, warnings, withCode } from "../parts.js";
import { Memory } from "../playground/memory.js";
import * as panels from "../playground/panels.js";
import { guardPresses } from "../playground/presses.js";
import { SetupForm } from "../playground/setup.js";
import { action, confirmed, start } from "../shell.js";
import { ToolForm } from "../tool_form.js";
import { View, render } from "../widgets/view.js";

const MAX_RECALLED = 500;
const view = new View($("view"), true);

let env, memory, setupForm, actionForm;
/** The session's last result, and its episode with the total reward and the steps that are listed. */
let result, episode;

const sessionPath = (id = result.session_id) => url`/v1/sessions/${id}`;
const readState = () => get(url`/envs/${env.name}/sessions/${result.session_id}/state`);

async function reset() {
  const body = { ...setupForm.read(), labels: PLAYGROUND_LABELS };
  if (!(await mayDiscard())) return;
  const again = result && (await post(`${sessionPath()}/reset`, body).catch(unlessGone));
  await takeUp(again || (await post("/v1/sessions", { env: env.name, ...body })));
  $("options").open = false;
  if ($("playing").getBoundingClientRect().top < 0) $("playing").scrollIntoView();
}

/** Asks for confirmation if the episode is live and the user has taken a step or edited its file. */
async function mayDiscard() {
  const work = result && memory.workIn(result);
  if (!work || !(await get(sessionPath()).catch(unlessGone))) return true;
  return confirmed(`This episode ${work} and has not ended. Discard it and begin another?`, "Discard it");
}

/** Resumes from a result that was produced elsewhere, and restores what was typed or selected there. */
async function takeUp(latest) {
  const draft = memory.recall("draft");
  const range = { first: Math.max(0, latest.step - MAX_RECALLED), last: latest.step };
  episode = await get(url`/v1/episodes/${latest.episode_id}`, { ...range, rewards: true });
  episode.reward ??= 0;
  result = latest;
  memory.claim(result.session_id);
  view.clear();
  const isOfThisStep = draft?.episode === result.episode_id && draft.step === result.step;
  const [earlier, last] = [episode.steps.at(-2), episode.steps.at(-1)];
  const before = !isOfThisStep && earlier && (await render(env.name, episode.env_version, observed(env, earlier)));
  await show(() => {
    if (before) return actionForm.takeOver(before.widgets, last.action, view.widgets);
    actionForm.follow(view.widgets);
    actionForm.restore(isOfThisStep ? draft.form : undefined);
    if (isOfThisStep) for (const [field, text] of Object.entries(draft.editors)) view.setText(field, text);
  });
}

async function step() {
  const sent = actionForm.read(view.drafts);
  const body = { action: sent, step: result.step + 1, episode_id: result.episode_id };
  try {
    result = await post(`${sessionPath()}/step`, body);
  } catch (error) {
    if (error.code === "not_found") {
      throw new Error("This session has expired or was ended. Press Reset to begin another.");
    }
    if (error.code !== "conflict") throw error;
    await takeUp(await get(sessionPath()));
    throw new Error("The session had moved on elsewhere, so your action was not taken. This is where it is now.");
  }
  episode.steps.push({ ...result, action: sent });
  episode.reward += result.reward ?? 0;
  const hadFocus = $("playing").contains(document.activeElement);
  await show(() => actionForm.next(view.widgets));
  if (hadFocus) keepFocus();
  revealOutcome();
}

/** `arrangeForm` is called once the view has rendered, so that the whole page changes at once. */
async function show(arrangeForm) {
  $("playing").hidden = false;
  if (!$("scene").contains($("told"))) $("scene").append($("told"));
  const [state] = await Promise.all([
    readState().catch(() => ({})),
    view.show(env.name, episode.env_version, observed(env, result)),
  ]);
  arrangeForm();
  formChanged();
  fill($("welcome"), panels.origin(episode));
  fill($("ending"), result.done && panels.ending(result));
  fill($("rewards"), result.step ? panels.rewardLine(result, episode.reward) : "At the start");
  fill($("reasons"), panels.reasons(env, result, view.results));
  fill($("earlier"), panels.earlierResults(env, episode.steps));
  fill($("progress"), panels.progress(env, episode, state));
  fill($("history"), episode.steps.map((each) => stepLine(result.episode_id, each)).reverse());
  $("outcome").hidden = !result.step && !view.results.length;
  $("outcome").open = true;
  $("reasons").scrollTop = 0;
  $("act").hidden = $("intention").hidden = $("step").hidden = $("step").disabled = result.done;
  $("again").hidden = !result.done;
  $("reset-button").classList.toggle("primary", result.done);
  $("episode-link").href = prefixed(episodePath(result.episode_id));
}

function formChanged() {
  say($("refusal"), null);
  for (const [field, value] of Object.entries(actionForm.targets)) view.markPicked(field, value ?? null);
  fill($("intention"), panels.intention(actionForm.summary));
  keepDraft();
}

function keepDraft() {
  const isEdited = view.widgets.some(({ kind, field, text }) => kind === "editor" && view.drafts[field] !== text);
  memory.keep("edited", isEdited && result.episode_id);
  memory.keep("draft", { episode: result.episode_id, step: result.step, form: actionForm.draft, editors: view.drafts });
}

/** A step may have taken away the control that had the focus. */
function keepFocus() {
  if ($("playing").contains(document.activeElement) && document.activeElement.checkVisibility()) return;
  const next = result.done ? $("outcome").firstElementChild : $("action-fields").querySelector("input, select");
  next?.focus({ preventScroll: true });
}

/** If the view has no widget for a step's result, the observation itself is shown as the result. */
function revealOutcome() {
  const box = (element) => element.getBoundingClientRect();
  const isNarrow = box($("dock")).left < box($("view")).right;
  $("dock").scrollIntoView({ block: isNarrow ? "end" : "nearest" });
  const { top, bottom } = box($("view").firstElementChild);
  const isOutOfSight = top < 0 || bottom > (isNarrow ? box($("dock")).top : innerHeight);
  if (!view.results.length && isOutOfSight) $("view").scrollIntoView();
}

async function getState() {
  fill($("state-body"), json(await readState()));
  $("state").showModal();
}

function introduce(envs) {
  const tab = ({ name }) =>
    h("a", { href: url`/ui/playground/${name}`, "aria-current": name === env.name && "page" }, name);
  const advice = "You get a session of your own, and take the steps that an agent would.";
  document.title = `${env.name} · Playground · envhost`;
  fill($("envs"), envs.map(tab));
  fill($("about"), env.description);
  $("connect").href = prefixed(url`/ui/envs/${env.name}`);
  fill($("welcome"), card(null, empty(`Press Reset to play ${env.name}`, advice)));
  fill($("warnings"), warnings(env.warnings));
  fill($("instructions"), env.instructions);
  $("told").hidden = !env.instructions;
}

function listen() {
  view.onpick = (field, value) => actionForm.pick(field, value);
  view.onedit = keepDraft;
  $("reset").onsubmit = action(reset, $("setup-problem"));
  $("again").onclick = action(reset, $("refusal"));
  $("act").onsubmit = action(step, $("refusal"));
  $("to-view").onclick = () => $("view").scrollIntoView();
  $("get-state").onclick = action(getState, $("refusal"));
  guardPresses($("playing"), () => result.done || $("act").requestSubmit($("step")));
  // A page restored from the back/forward cache may show a session that this tab has since replaced.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

async function resume() {
  const { session } = memory;
  const latest = session && (await get(sessionPath(session.id)).catch(unlessGone));
  if (!latest) return memory.forgetSession();
  if (session.isOfAnotherTab) {
    const takeOver = action(async () => takeUp(await get(sessionPath(session.id))));
    return fill($("welcome"), panels.copyNotice(latest.episode_id, takeOver));
  }
  await takeUp(latest);
  if (session.isNew) setupForm.takeFrom(episode);
}

function sayMissing(envs) {
  const advice = envs.length
    ? h("a", { href: "/ui/playground" }, "Choose another environment")
    : withCode("Start one with `envhost up --env MODULE:CLASS`.");
  const headline = subject ? `There is no environment ${subject}` : "No environment has answered yet";
  fill($("page"), card(null, empty(headline, advice)));
}

start(async () => {
  const envs = await environments();
  env = subject ? envs.find(({ name }) => name === subject) : envs[0];
  if (!env) return sayMissing(envs);
  memory = new Memory(env.name);
  setupForm = new SetupForm(env, memory);
  actionForm = new ToolForm($("action-fields"), env, formChanged);
  introduce(envs);
  listen();
  await resume();
});
