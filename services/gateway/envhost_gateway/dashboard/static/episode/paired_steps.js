// One step of two episodes, side by side.

import { recordedCalls } from "../calls.js";
import { h } from "../dom.js";
import { observed } from "../episodes.js";
import * as format from "../format.js";
import { aside, card, episodePath, folded } from "../parts.js";
import { diff } from "../widgets/diff.js";
import { View } from "../widgets/view.js";
import { differingParts, meaningOf } from "./comparing.js";
import { lazilyFolded, shownAction, shownReward } from "./step_parts.js";
import { replies } from "./traces.js";

/** A side is an `episode`, its `name`, and the description of its environment as `hosted`. */
export const sideName = ({ name }) => h("span", { class: `side-name side-${name.toLowerCase()}` }, name);
export const sideCard = ({ name }, ...content) =>
  h("div", { class: `card stack tight side side-${name.toLowerCase()}` }, content);

/** Renders a step's observation with its environment's view. The action's results are returned in `results`. */
export async function viewOf({ episode, hosted }, step) {
  const view = new View(h("div", { class: "stack tight" }), false);
  await view.show(episode.env, step.env_version, observed(hosted, step));
  return view;
}

/** `steps` contains one step for each side, or undefined for a side that has no such step. */
export async function pairedStep(sides, steps, isFirst) {
  const number = steps.find(Boolean).step;
  const parts = steps.every(Boolean) ? differingParts(...steps) : null;
  const isUnfolded = Boolean(isFirst && parts && !parts.includes("action"));
  const cells = sides.map((side, index) => cell(side, steps[index], isUnfolded));
  const note = parts && (parts.length ? `different ${parts[0] === "action" ? "actions" : "outcomes"}` : "the same");
  return h(
    "section",
    { class: "stack tight", "data-step": number },
    h("h2", { class: "rule" }, number ? `Step ${number}` : "Reset", h("small", {}, note)),
    h("div", { class: "pair" }, await Promise.all(cells)),
    isFirst && parts ? changes(...steps, parts) : null,
  );
}

async function cell(side, step, isUnfolded) {
  const { episode_id: id, last_step: last, status } = side.episode;
  if (!step) {
    const ending = status === "live" ? `It has come no further than step ${last}.` : `It ended at step ${last}.`;
    const lastWords = h("a", { href: `${episodePath(id, last)}&tab=conversation` }, "Its conversation");
    return sideCard(side, h("div", { class: "row" }, sideName(side), aside(ending), lastWords));
  }
  const view = await viewOf(side, step);
  const seen = folded(step.step ? "What it saw next" : "What it saw first", view.element);
  seen.open = isUnfolded;
  const title = h("span", { class: "grow mono muted" }, id.slice(-10));
  return sideCard(
    side,
    h("div", { class: "row" }, sideName(side), title, h("a", { href: episodePath(id, step.step) }, "Open this step")),
    replies(step),
    step.step ? [h("h3", { class: "rule" }, "What it did"), shownAction(step.action)] : null,
    step.step ? [h("h3", { class: "rule" }, "What followed"), shownReward(step)] : null,
    view.results,
    step.calls && lazilyFolded(format.count(step.calls.length, "recorded call"), () => recordedCalls(step)),
    seen,
  );
}

/** The changed lines of the actions' long texts or, if the actions are the same, of the outcomes. */
function changes(left, right, parts) {
  const changed = (name, one, other) => card(`${format.words(name)}: from A to B`, diff(one, other));
  const lines = (value) => JSON.stringify(value, null, 2);
  if (!parts.includes("action")) return parts.map((part) => changed(part, lines(left[part]), lines(right[part])));
  const [ones, others] = [left, right].map(({ action }) => ({ ...meaningOf(action), ...meaningOf(action).arguments }));
  const hasLines = (text) => typeof text === "string" && text.includes("\n");
  const isChanged = (name) => hasLines(ones[name]) && hasLines(others[name]) && ones[name] !== others[name];
  const names = Object.keys(ones).filter(isChanged);
  return names.map((name) => changed(name, ones[name], others[name]));
}
