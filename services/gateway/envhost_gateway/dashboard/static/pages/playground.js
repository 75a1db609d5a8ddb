// The playground. Each tab has a session of its own in each environment, and finds it again after a reload.

import { environments, get, post, thisTab, url } from "../api.js";
import { commandBlock, commandOf } from "../calls.js";
import { $, fill, h, offer, say } from "../dom.js";
import { PLAYGROUND_LABELS, forkNotice, observed, sessionSlot, stepLine } from "../episodes.js";
import * as format from "../format.js";
import { prefixed, subject } from "../links.js";
import {
  aside,
  bar,
  block,
  card,
  empty,
  episodePath,
  facts,
  json,
  notice,
  reward,
  rewardParts,
  warnings,
  withCode,
} from "../parts.js";
import { SchemaForm } from "../schema_form.js";
import { action, start } from "../shell.js";
import { ToolForm, takesAnyCall } from "../tool_form.js";
import { View } from "../widgets/view.js";

const MOST_RECALLED = 500;
const LONGEST_FACT = 60;
const view = new View($("view"), true);

let env, optionsForm, actionForm;
/** The names of the fields that the action form was made without, because editors fill them. */
let edited;
/** The session's last result, and its episode with the steps that are listed. */
let result, episode;

const sessionPath = () => url`/v1/sessions/${result.session_id}`;
const readState = () => get(url`/envs/${env.name}/sessions/${result.session_id}/state`);

async function reset() {
  const { task, split, seed } = $("reset").elements;
  const choice = { task: task.value || null, split: split.value, seed: seed.value === "" ? null : seed.valueAsNumber };
  const body = { ...choice, options: optionsForm.read(), labels: PLAYGROUND_LABELS };
  const again = result && (await post(`${sessionPath()}/reset`, body).catch(unlessGone));
  await takeUp(again || (await post("/v1/sessions", { env: env.name, ...body })));
}

function unlessGone(error) {
  if (error.code !== "not_found") throw error;
}

/** Go on from a result that did not come from a step on this page. */
async function takeUp(latest) {
  result = latest;
  thisTab.setItem(sessionSlot(env.name), result.session_id);
  episode = await get(url`/v1/episodes/${result.episode_id}`, {
    first: Math.max(0, result.step - MOST_RECALLED),
    last: result.step,
  });
  edited = null;
  say($("refusal"), null);
  view.clear();
  await show();
}

async function step() {
  const sent = actionForm.read(view.drafts);
  try {
    result = await post(`${sessionPath()}/step`, {
      action: sent,
      step: result.step + 1,
      episode_id: result.episode_id,
    });
  } catch (error) {
    if (error.code === "not_found")
      throw new Error("This session has expired or was ended. Press Reset to begin another.");
    if (error.code !== "conflict") throw error;
    await takeUp(await get(sessionPath()));
    throw new Error("The session had moved on elsewhere, so your action was not taken. This is where it is now.");
  }
  episode.steps.push({ ...result, action: sent });
  actionForm.clear();
  await show();
}

async function show() {
  $("playing").hidden = false;
  const [state] = await Promise.all([
    readState().catch(() => ({})),
    view.show(env.name, episode.env_version, observed(env, result)),
  ]);
  const editors = Object.keys(view.drafts);
  if (edited !== editors.join()) {
    actionForm = new ToolForm($("action-fields"), env, editors);
    if (editors.length) $("action-fields").append(aside("Step sends what the editor holds."));
    edited = editors.join();
  }
  fill($("welcome"), forkNotice(episode));
  fill($("ending"), result.done && ending());
  fill($("earlier"), (takesAnyCall(env) || env.schemas.tools) && episode.steps.length > 1 && earlierResults());
  fill($("progress"), progress(state));
  fill($("history"), episode.steps.map((each) => stepLine(result.episode_id, each)).reverse());
  $("action-fields").hidden = $("step").disabled = result.done;
  $("reset-button").classList.toggle("primary", result.done);
  $("episode-link").href = prefixed(episodePath(result.episode_id));
}

/** A tool's result does not repeat the earlier ones, which a model has in its chat. */
function earlierResults() {
  const entry = (each) => {
    const { step, action: taken, observation } = each;
    const shown = takesAnyCall(env) ? observation.result : (answerIn(observation) ?? observed(env, each));
    const heading = h("h3", {}, step ? `${step}. ${observation.tool ?? taken.tool_name}` : "Start");
    if (typeof shown !== "string") return [heading, json(shown)];
    const command = commandOf(taken);
    return [heading, command == null ? h("p", { class: "prose" }, shown) : [commandBlock(command), block(shown)]];
  };
  return card("Earlier results", h("div", { class: "stack tight" }, episode.steps.slice(0, -1).map(entry)));
}

/** The text of what a tool of somebody else's server answered, if that is one text or an error. */
function answerIn({ result: answer, error }) {
  return error?.message ?? (answer?.content?.length === 1 ? answer.content[0]?.text : null);
}

function ending() {
  const headline = result.truncated ? "A limit ended the episode." : "The episode is over.";
  const scored = result.score == null ? "" : `Score ${result.score.toFixed(2)}. `;
  return notice(result.success ? "good" : "active", headline, `${scored}Press Reset to play another.`);
}

function progress({ episode_id, step_count, progress_ratio: ratio, ...state }) {
  const total = episode.steps.reduce((sum, each) => sum + (each.reward ?? 0), 0);
  const ours = [
    ["Step", format.number(result.step)],
    [episode.steps[0].step ? `Reward since step ${episode.steps[0].step}` : "Reward so far", reward(total)],
  ];
  const paid = Object.keys(result.metadata?.reward_components ?? {}).length > 0 && [
    h("h3", {}, "Parts of the last reward"),
    rewardParts(result.metadata),
  ];
  const theirs = Object.entries(state)
    .map(([name, item]) => [format.words(name), format.value(item)])
    .filter(([, text]) => text.length <= LONGEST_FACT);
  return [typeof ratio === "number" && bar(ratio), facts([...ours, ...theirs]), paid];
}

async function getState() {
  fill($("state-body"), json(await readState()));
  $("state").showModal();
}

function prepare(envs) {
  const tab = ({ name }) =>
    h("a", { href: url`/ui/playground/${name}`, "aria-current": name === env.name && "page" }, name);
  const task = ({ id, name, difficulty }) => [id, [name || id, difficulty].filter(Boolean).join(" · ")];
  const invitation = empty(
    `Press Reset to play ${env.name}`,
    "You get a session of your own, and take the steps that an agent would.",
  );
  document.title = `${env.name} · Playground · envhost`;
  fill($("envs"), envs.map(tab));
  fill($("about"), env.description);
  fill($("welcome"), card(null, invitation));
  fill($("warnings"), warnings(env.warnings));
  fill($("instructions"), env.instructions);
  $("instructions").parentElement.hidden = !env.instructions;
  $("reset").elements.task.parentElement.hidden = !env.tasks.length;
  offer($("reset").elements.task, [["", "The environment's default"], ...env.tasks.map(task)]);
  optionsForm = new SchemaForm($("option-fields"), env.schemas.options);
  $("options").hidden = optionsForm.isEmpty;
  $("reset").onsubmit = action(reset);
  $("act").onsubmit = action(step, $("refusal"));
  $("get-state").onclick = action(getState, $("refusal"));
  $("playing").onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !result.done) $("act").requestSubmit($("step"));
  };
}

start(async () => {
  const envs = await environments();
  env = subject ? envs.find(({ name }) => name === subject) : envs[0];
  if (!env) {
    const advice = envs.length
      ? h("a", { href: "/ui/playground" }, "See those that there are")
      : withCode("Start one with `envhost up --env MODULE:CLASS`.");
    return fill(
      $("page"),
      card(null, empty(subject ? `There is no environment ${subject}` : "No environment has answered yet", advice)),
    );
  }
  prepare(envs);
  const sessionId = thisTab.getItem(sessionSlot(env.name));
  const latest = sessionId && (await get(url`/v1/sessions/${sessionId}`).catch(unlessGone));
  if (latest) await takeUp(latest);
  else thisTab.removeItem(sessionSlot(env.name));
});
