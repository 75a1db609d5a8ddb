// Shows the model's conversation, one page of steps at a time. Each call shows only its new messages.

import { get } from "../api.js";
import { recordedCalls } from "../calls.js";
import { h } from "../dom.js";
import { gist } from "../episodes.js";
import * as format from "../format.js";
import { aside, empty, episodePath, folded, notice } from "../parts.js";
import { foldable } from "../widgets/document.js";
import { longText, shownMessage, substanceOf } from "./messages.js";
import { echoOf, isEdit, keptBy, linkCalls, wholeCall } from "./model_calls.js";
import { STEPS_LIMIT_S } from "./step_pages.js";
import { lazilyFolded, rewardTag } from "./step_parts.js";
import { damagedTrace, freshMessages, latest } from "./traces.js";

const STEPS_AT_ONCE = 200;

export class Conversation {
  /** The traces from step 0 up to the current page, without their tokens. */
  #earlier = [];
  #sections = new WeakMap();
  #turn = 0;

  constructor(element, pages) {
    this.element = element;
    this.pages = pages;
  }

  /** Shows the loaded page. A step that was already shown keeps its element, so expanded sections stay open. */
  async show() {
    const turn = ++this.#turn;
    const { episode, first, listed, waiting } = this.pages;
    await this.#readBefore(first, turn);
    if (turn !== this.#turn) return;
    const steps = waiting ? [...listed, waiting] : listed;
    const calls = linkCalls([...this.#earlier.slice(0, first), ...steps.map((step) => step.trace)]);
    const sectionOf = (step) => {
      if (!this.#sections.has(step)) this.#sections.set(step, section(episode, step, calls[step.step]));
      return this.#sections.get(step);
    };
    const hasContent = (step) => step.trace || step.calls;
    const shown = steps.filter((step) => step.step > 0 || hasContent(step));
    place(this.element, steps.some(hasContent) ? shown.map(sectionOf) : [NOTHING]);
  }

  async #readBefore(end, turn) {
    while (turn === this.#turn && this.#earlier.length < end) {
      const first = this.#earlier.length;
      if (end - first > STEPS_AT_ONCE) place(this.element, [aside(`Reading the calls from step ${first} on…`)]);
      const last = Math.min(end, first + STEPS_AT_ONCE) - 1;
      const { steps } = await get(this.pages.path, { first, last }, STEPS_LIMIT_S);
      for (const { step, trace } of steps) {
        this.#earlier[step] = trace && { ...trace, token_ids: null, loss_mask: null, logprobs: null };
      }
    }
  }
}

const NOTHING = empty(
  "No conversation was recorded in these steps",
  "It is there if the agent sent traces with its steps, as evaluations of a model and the trainers do.",
);

/** Sets an element's children without moving those already in place, so they keep their focus and scroll position. */
function place(element, children) {
  const differing = children.findIndex((child, index) => element.children[index] !== child);
  const kept = differing < 0 ? children.length : differing;
  for (const old of [...element.children].slice(kept)) old.remove();
  element.append(...children.slice(kept));
}

function section(episode, step, calls) {
  const link = { href: episodePath(episode.episode_id, step.step), "data-step": step.step, "data-tab": "step" };
  const name = step.step ? `Step ${step.step}` : "Reset";
  const taken = step.action && [h("span", { class: "gist" }, gist(step.action)), rewardTag(step)];
  const recorded = step.calls && format.count(step.calls.length, "recorded call");
  return h(
    "section",
    { class: "turn stack tight", "data-turn": step.step },
    h("h3", { class: "rule" }, step.isWaiting ? "Since the last step" : name),
    damagedTrace(step.trace),
    calls.filter((call) => !call.late).map(shownCall),
    step.isWaiting ? null : h("div", { class: "taken" }, h("a", link, step.step ? "The action" : "Open"), taken),
    recorded && lazilyFolded(recorded, () => recordedCalls(step)),
    calls.filter((call) => call.late).map(shownCall),
  );
}

function shownCall(call) {
  const echo = echoOf(call);
  const isAltered = echo && substanceOf(echo) !== substanceOf(call.base.fresh.at(-1) ?? {});
  const hasPast = !call.isBroken && call.length > call.fresh.length;
  return [
    history(call),
    call.tools?.length ? lazilyFolded(format.count(call.tools.length, "tool"), () => foldable(call.tools)) : null,
    isAltered ? folded("The last reply was sent back to the model in other words", shownMessage(echo)) : null,
    call.pieces.filter(isEdit).map(shownEdit),
    freshMessages(call, echo),
    hasPast && lazilyFolded(`The whole call: ${format.count(call.length, "message")}`, () => whole(call)),
  ];
}

/** Shows a note if the model's prompt differed from the conversation shown above it. */
function history(call) {
  const { base, number } = call;
  if (call.isBroken) return notice("warning", "Earlier messages are missing.", "Only the new ones can be shown.");
  if (number === 1) return null;
  const kept = keptBy(call);
  if (!kept) return notice("active", "A new conversation begins.", "The model was given none of the messages above.");
  const cut = `The model was given ${format.number(kept)} of the ${format.count(base.length, "earlier message")}.`;
  const origin = `This call goes on from an earlier one, in step ${base.step}.`;
  return [
    base.number !== number - 1 && notice("active", "Another conversation resumes.", origin),
    kept < base.length && notice("active", "The history was cut or rewritten.", cut),
  ];
}

function shownEdit({ of: index, content }) {
  const text = content.map((part) => (typeof part === "string" ? part : "[…]")).join("");
  const title = [h("strong", {}, `Message ${index + 1} was changed`), h("small", {}, "[…] is its earlier text")];
  return h("div", { class: "message" }, h("div", { class: "row" }, title), longText(text));
}

const whole = (call) => h("div", { class: "whole-call stack tight" }, latest(wholeCall(call), shownMessage));
