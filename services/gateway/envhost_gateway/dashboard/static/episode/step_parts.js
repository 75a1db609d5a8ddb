// The parts of a step that the episode's page and the side-by-side page share.

import { commandBlock, commandOf } from "../calls.js";
import { h } from "../dom.js";
import { aside, reward, rewardParts } from "../parts.js";
import { fields } from "../widgets/view.js";
import { toolArguments } from "./messages.js";

/** An action's fields, without those that were left empty. */
export const givenFields = (action) =>
  Object.fromEntries(Object.entries(action ?? {}).filter(([, item]) => item !== null));

export function shownAction(action) {
  const command = commandOf(action);
  if (command != null) return commandBlock(command);
  const given = givenFields(action);
  if (!Object.keys(given).length) return aside("An action with no field set.");
  const { arguments: inner, ...outer } = given;
  if (typeof given.tool !== "string" || inner == null) return fields(given);
  return [fields(outer), toolArguments(given.tool, inner)];
}

export const rewardTag = (step) => h("span", { class: "tag" }, "reward ", reward(step.reward));

export const shownReward = (step) =>
  h("div", { class: "row" }, h("h3", {}, "Reward"), h("strong", {}, reward(step.reward)), rewardParts(step.metadata));

/** A collapsed section whose content is built when it is first opened. `build` may be asynchronous. */
export function lazilyFolded(title, build) {
  const fold = h("details", {}, h("summary", {}, title));
  const fillIn = async () => {
    const content = await Promise.resolve()
      .then(build)
      .catch((error) => aside(error.message));
    fold.append(h("div", { class: "stack tight" }, content));
  };
  fold.addEventListener("toggle", fillIn, { once: true });
  return fold;
}
