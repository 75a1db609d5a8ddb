// Two episodes side by side, from their first difference. They are shown as they were when the page was opened.

import { environments, get, url } from "../api.js";
import { $, fill, h } from "../dom.js";
import { firstDifference, groupDifferences, readSteps } from "../episode/comparing.js";
import { pairedStep, sideCard, sideName, viewOf } from "../episode/paired_steps.js";
import { NO_STEPS, PAGE_STEPS, STEPS_LIMIT_S } from "../episode/step_pages.js";
import { lazilyFolded } from "../episode/step_parts.js";
import { differencePath, endingNotice, forkNotice, statusBadge, stepLine } from "../episodes.js";
import * as format from "../format.js";
import { parameters, prefixed } from "../links.js";
import { aside, card, empty, episodeLink, facts, labels, notice, reward, score } from "../parts.js";
import { action, start } from "../shell.js";

const ROWS_AT_ONCE = 10;
const list = new Intl.ListFormat("en-GB");

function summary(side) {
  const { episode } = side;
  const title = h("h2", { class: "row" }, sideName(side), episodeLink(episode.episode_id), statusBadge(episode));
  const { parent } = episode;
  const about = facts([
    ["Score", score(episode.score)],
    ["Total reward", reward(episode.reward)],
    ["Steps", format.number(episode.last_step)],
    ["Scenario", [episode.env, episode.task, episode.split, `seed ${episode.seed}`].filter(Boolean).join(" · ")],
    parent && ["Forked from", h("span", {}, episodeLink(parent.episode_id), ` at step ${parent.step}`)],
  ]);
  return sideCard(side, h("div", {}, title), about, labels(episode.labels), endingNotice(episode), forkNotice(episode));
}

function warnings(left, right) {
  const differences = groupDifferences(left, right);
  const unfair = `They differ in their ${list.format(differences)}, so they did not face the same problem.`;
  const versions = `A began on version ${left.env_version}, and B on ${right.env_version}. The rules may differ.`;
  const isOneEnv = left.env === right.env;
  const hasOtherCode = isOneEnv && left.code_digest && right.code_digest && left.code_digest !== right.code_digest;
  return [
    left.episode_id === right.episode_id && notice("warning", "Both sides are the same episode."),
    differences.length > 0 && notice("warning", "These episodes are not of one group.", unfair),
    isOneEnv && left.env_version !== right.env_version
      ? notice("warning", "The environment's versions differ.", versions)
      : hasOtherCode && notice("warning", "The environment's code changed between these episodes."),
    [left, right].some(({ status }) => status === "live") &&
      notice("active", "An episode is still being played.", "Reload the page for its later steps."),
  ];
}

function finding(sides, { step, parts }) {
  if (parts.includes("action")) return notice("active", `The actions first differ at step ${step}.`);
  const differing = `They differ in the ${list.format(parts)}.`;
  if (parts.length && !step) return notice("active", "They differ from the start, before any action.", differing);
  if (parts.length) return notice("active", `The same action first had different outcomes at step ${step}.`, differing);
  const [shorter, longer] = sides.toSorted((one, other) => one.episode.last_step - other.episode.last_step);
  const more = longer.episode.last_step - shorter.episode.last_step;
  if (!more) return notice("active", "They took the same actions, with the same outcomes.");
  const rest = `They are the same up to step ${step - 1}, and ${longer.name} has ${format.count(more, "more step")}.`;
  return notice("active", `${shorter.name} is just shorter.`, rest);
}

/** The shared steps up to `last`, a page at a time. */
async function sharedSteps(episode, last) {
  const first = Math.max(1, last - PAGE_STEPS + 1);
  const lines = (await readSteps(episode, first, last)).map((step) => stepLine(episode.episode_id, step));
  const earlier = lazilyFolded(format.count(first - 1, "earlier step"), () => sharedSteps(episode, first - 1));
  return [first > 1 && earlier, h("ol", { class: "steps" }, lines)];
}

function showShared([side], last) {
  const lastSeen = async () => {
    const [step] = await readSteps(side.episode, last, last);
    const view = await viewOf(side, step);
    return [view.results, view.element];
  };
  fill(
    $("shared"),
    last > 0 && lazilyFolded(format.count(last, "shared step"), () => sharedSteps(side.episode, last)),
    last >= 0 && lazilyFolded(last ? `What both saw after step ${last}` : "What both saw at the start", lastSeen),
  );
}

/** Add the rows from step `first` on. */
async function showRows(sides, first, isFirst) {
  const next = first + ROWS_AT_ONCE;
  const read = await Promise.all(sides.map(({ episode }) => readSteps(episode, first, next - 1)));
  const count = Math.max(...read.map((steps) => steps.length));
  const row = (_, index) => pairedStep(sides, read.map((steps) => steps[index]), isFirst && !index);
  $("rows").append(...(await Promise.all(Array.from({ length: count }, row))));
  $("more").hidden = sides.every(({ episode }) => episode.last_step < next);
  $("more").onclick = action(() => showRows(sides, next, false));
  fill($("sides"), sides.map(summary));
}

start(async () => {
  const ids = [parameters.left, parameters.right];
  if (!ids.every(Boolean)) {
    const advice = "Open an episode, and press Compare beside one of its group or one of its forks.";
    return fill($("finding"), card(null, empty("This link does not name two episodes", advice)));
  }
  const read = (id) => get(url`/v1/episodes/${id}`, { first: NO_STEPS, rewards: true }, STEPS_LIMIT_S);
  const [envs, left, right] = await Promise.all([environments(), ...ids.map(read)]);
  const side = (name, episode) => ({ name, episode, hosted: envs.find((env) => env.name === episode.env) });
  const sides = [side("A", left), side("B", right)];
  Object.assign($("swap"), { href: prefixed(differencePath(right.episode_id, left.episode_id)), hidden: false });
  fill($("warnings"), warnings(left, right));
  fill($("sides"), sides.map(summary));
  const difference = await firstDifference(left, right, (progress) => fill($("finding"), aside(progress)));
  fill($("finding"), finding(sides, difference));
  showShared(sides, difference.step - 1);
  await showRows(sides, difference.step, true);
});
