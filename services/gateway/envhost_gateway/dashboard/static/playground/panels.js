// The panels around the environment's view: the last step's outcome, the progress and earlier results.

import { commandBlock, commandOf } from "../calls.js";
import { $, h } from "../dom.js";
import { forkNotice, observed } from "../episodes.js";
import * as format from "../format.js";
import { bar, block, card, episodeLink, episodePath, facts, json, notice, reward, rewardParts } from "../parts.js";
import { takesAnyCall } from "../tool_form.js";
import { fields } from "../widgets/view.js";
import { taskName } from "./setup.js";

const LONGEST_FACT = 60;

/** Where the episode comes from, if it is a fork. */
export function origin(episode) {
  if (!episode.parent) return null;
  const { episode_id: id, step } = episode.parent;
  const link = h("a", { href: episodePath(id, step) }, `step ${step} of episode ${id.slice(-10)}`);
  const rest = ". What you do here does not change that episode.";
  return [notice("active", "This is a fork.", "It goes on from ", link, rest), forkNotice(episode)];
}

export function copyNotice(episodeId, takeOver) {
  const button = h("button", { class: "small", onclick: takeOver }, "Play it in this tab too");
  const text = [" is left to the first tab, and Reset begins one of this tab's own. "];
  return notice("active", "This tab is a copy of another.", "Episode ", episodeLink(episodeId), text, button);
}

export function rewardLine({ step, reward: last }, total) {
  const part = (name, value) => h("span", {}, `${name} `, h("strong", {}, reward(value)));
  return [h("strong", {}, `Step ${step}`), " ", part("Reward", last), " ", part("Total", total)];
}

/** Explains the last step's reward. If the view has no `results`, all of the step's metadata is shown. */
export function reasons(env, result, results) {
  const { reward_components: parts, ...more } = result.metadata ?? {};
  const shown = Object.entries(parts ?? {}).filter(([, value]) => value || !results.length);
  const isInView = observed(env, result) === result.metadata;
  return [
    results,
    shown.length > 0 && rewardParts({ reward_components: Object.fromEntries(shown) }),
    !results.length && !isInView && Object.keys(more).length > 0 && fields(more),
  ];
}

export function ending({ truncated, score, success }) {
  const headline = truncated ? "A limit ended the episode." : "The episode is over.";
  const scored = score != null && `Score ${score.toFixed(2)}. `;
  const verdict = success != null && (success ? "It counts as solved." : "It does not count as solved.");
  return notice(success ? "good" : "active", headline, scored, verdict);
}

/** What pressing Step would do. */
export function intention({ isReady, tool, parts, isEditing }) {
  const given = parts.map(([name, text]) => [" ", h("span", { class: "part" }, `${name}: `, h("strong", {}, text))]);
  if (!isReady) return [h("a", { href: "#act", onclick: goToChoices }, "Choose an action"), given];
  const what = tool ? h("strong", {}, tool) : isEditing ? "what the editor holds" : "the form above";
  return ["Step sends ", what, given];
}

function goToChoices(event) {
  event.preventDefault();
  $("action-fields").querySelector("input, select").focus({ preventScroll: true });
  $("act").scrollIntoView();
}

export function progress(env, episode, { episode_id, step_count, progress_ratio: ratio, ...state }) {
  const task = env.tasks.find(({ id }) => id === episode.task);
  const ours = [
    env.tasks.length > 0 && ["Task", task ? taskName(task, episode.options) : (episode.task ?? "The default")],
    ["Split and seed", `${episode.split}, ${format.value(episode.seed?.toString())}`],
    ["Total reward", reward(episode.reward)],
  ];
  const theirs = Object.entries(state)
    .map(([name, item]) => [format.words(name), format.value(item)])
    .filter(([name, text]) => text.length <= LONGEST_FACT && !ours.some((each) => each[0] === name));
  return [typeof ratio === "number" && bar(ratio), facts([...ours, ...theirs])];
}

/** Shows earlier tool results, which a model would have in its chat but the latest observation does not repeat. */
export function earlierResults(env, steps) {
  const entry = (each) => {
    const { step, action: taken, observation } = each;
    const shown = takesAnyCall(env) ? observation.result : (answerIn(observation) ?? observed(env, each));
    const heading = h("h3", {}, step ? `${step}. ${observation.tool ?? taken.tool_name}` : "Start");
    if (typeof shown !== "string") return [heading, json(shown)];
    const command = commandOf(taken);
    return [heading, command == null ? h("p", { class: "prose" }, shown) : [commandBlock(command), block(shown)]];
  };
  if (!(takesAnyCall(env) || env.schemas.tools) || steps.length < 2) return null;
  return card("Earlier results", h("div", { class: "stack tight" }, steps.slice(0, -1).map(entry)));
}

/** Returns the text of a foreign server's tool result, if it is a single text or an error. */
function answerIn({ result: answer, error }) {
  return error?.message ?? (answer?.content?.length === 1 ? answer.content[0]?.text : null);
}
