// One step in the order in which it happened: what the agent saw, what it did, and what followed.

import { recordedCalls } from "../calls.js";
import { $, fill, h } from "../dom.js";
import { gist, observed } from "../episodes.js";
import * as format from "../format.js";
import { aside, folded, json, notice } from "../parts.js";
import { shownTrace } from "./traces.js";
import { View } from "../widgets/view.js";
import { rewardTag, shownAction, shownReward } from "./step_parts.js";

const viewBefore = new View($("seen"), false);
const viewAfter = new View($("view"), false);
let shown;

/** `hosted` describes the episode's environment, if that is still hosted. */
export async function showStep(pages, number, hosted) {
  const { episode } = pages;
  const [before, step] = [pages.step(number - 1), pages.step(number)];
  if (shown === step) return;
  shown = step;
  const render = (view, seen) => view.show(episode.env, seen.env_version, observed(hosted, seen));
  await Promise.all([before && render(viewBefore, before), render(viewAfter, step)]);
  if (shown !== step) return;

  const isOver = number === episode.last_step && ["finished", "truncated"].includes(episode.status);
  fill($("step-head"), heading(step), codeChange(episode, step));
  $("followed").hidden = false;
  for (const id of ["saw", "did"]) $(id).hidden = !before;
  fill($("told"), viewBefore.results.length ? folded(toldTitle(number - 1), viewBefore.results) : null);
  fill($("action"), before && [viewBefore.changesBy(step.action), shownAction(step.action), shownTrace(step)]);
  $("followed-title").textContent = before ? "What followed" : "How it began";
  fill(
    $("outcome"),
    before ? shownReward(step) : aside("The environment was reset, and the agent has not acted yet."),
    viewAfter.results,
    step.calls && h("div", { id: "calls" }, h("h3", {}, "Recorded calls"), recordedCalls(step)),
    before ? null : shownTrace(step),
    isOver && aside("The episode ended here."),
    folded("Action and metadata as JSON", json({ action: step.action, metadata: step.metadata })),
  );
  $("next-title").textContent = `What the agent saw ${!before ? "first" : isOver ? "at the end" : "next"}`;
  $("going-on").hidden = isOver;
  $("fork").textContent = `Fork from step ${number}`;
  $("fork").value = number;
  $("retry").value = number - 1;
}

const toldTitle = (number) => (number ? `It was also told the result of step ${number}` : "It was also told");

function heading(step) {
  const taken = step.action && [h("span", { class: "gist" }, gist(step.action)), rewardTag(step)];
  const title = h("h2", {}, step.step ? `Step ${step.step}` : "Reset");
  return h("div", { class: "taken" }, title, taken, h("small", {}, format.moment(step.at)));
}

function codeChange(episode, { env_version: version, code_digest: digest }) {
  if (version !== episode.env_version)
    return notice("active", `Version ${version} ran this step.`, `The episode began on ${episode.env_version}.`);
  if (digest && digest !== episode.code_digest)
    return notice("warning", "The code changed during this episode.", `This step ran on ${digest}.`);
}
