// A step's trace: the messages that the model saw and said since the step before.

import { h } from "../dom.js";
import { shownMessage } from "./messages.js";
import { callsOf, isReply } from "./model_calls.js";
import { lazilyFolded } from "./step_parts.js";
import * as format from "../format.js";
import { badge, folded, notice } from "../parts.js";

const SHOWN_MESSAGES = 200;
const USUAL_ENDINGS = [undefined, null, "stop", "tool_calls", "function_call", "end_turn"];

export const damagedTrace = (trace) =>
  trace?.damaged ? notice("warning", "This step's stored trace is damaged.") : null;

export function shownTrace({ trace }) {
  if (!trace || trace.damaged) return damagedTrace(trace);
  const { messages, token_ids: tokens, loss_mask: mask, policy_version: version, calls } = trace;
  const captured = [...new Set((calls ?? []).filter((call) => call.proxied).map((call) => call.details?.capture))];
  const about = [
    format.count(messages.length, "new message"),
    tokens && format.count(tokens.length, "token"),
    mask && `${format.number(mask.filter(Boolean).length)} sampled`,
    version != null && `policy ${version}`,
    captured.length && `captured: ${captured.join(", ")}`,
  ];
  const shown = h("div", { class: "stack tight" }, callsOf(trace).map((call) => freshMessages(call)));
  return h("div", { id: "trace" }, folded(`Trace: ${about.filter(Boolean).join(" · ")}`, shown));
}

/** Renders a call's new messages, except `omitted`. */
export function freshMessages(call, omitted = null) {
  const shown = (message) => shownMessage(message, isReply(call, message), marks(call, message));
  return latest(
    call.fresh.filter((message) => message !== omitted),
    shown,
  );
}

/** What the model said in a step's trace, without its prompts. */
export function replies({ trace }) {
  const ofCall = (call) => call.fresh.filter((message) => isReply(call, message)).map((message) => [call, message]);
  const shown = ([call, message]) => shownMessage(message, true, marks(call, message));
  return [damagedTrace(trace), latest(callsOf(trace).flatMap(ofCall), shown)];
}

/** Shows the last messages of a long list. Earlier ones are rendered on demand. */
export function latest(messages, shown) {
  const earlier = messages.slice(0, -SHOWN_MESSAGES);
  const fold = lazilyFolded(format.count(earlier.length, "earlier message"), () => latest(earlier, shown));
  return [earlier.length ? fold : null, messages.slice(-SHOWN_MESSAGES).map((message) => shown(message))];
}

function marks(call, message) {
  const late = call.late ? badge("after the step") : null;
  if (!isReply(call, message)) return [late, message.role === "assistant" ? badge("part of the prompt") : null];
  const { model, finish_reason: ending } = call.details ?? {};
  const origin = [model, call.policy_version != null && `policy ${call.policy_version}`, call.proxied && "proxied"];
  const about = origin.filter(Boolean).map(format.value).join(" · ");
  const warning = ending === "length" ? "cut off at the token limit" : `ended by: ${format.value(ending)}`;
  return [
    about ? h("small", {}, about) : null,
    late,
    USUAL_ENDINGS.includes(ending) ? null : h("span", { class: "badge warning" }, warning),
  ];
}
