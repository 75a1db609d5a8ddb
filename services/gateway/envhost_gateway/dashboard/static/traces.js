// A step's trace: the messages that the model saw and said since the step before.

import { h } from "./dom.js";
import * as format from "./format.js";
import { aside, badge, block, folded, json, notice } from "./parts.js";

const SHOWN_MESSAGES = 200;

export function shownTrace({ trace }) {
  if (!trace) return null;
  if (trace.damaged) return notice("warning", "This step's stored trace is damaged.");
  const { messages, token_ids: tokens, loss_mask: mask, policy_version: version, calls } = trace;
  const captured = [...new Set((calls ?? []).filter((call) => call.proxied).map((call) => call.details?.capture))];
  const about = [
    format.count(messages.length, "new message"),
    tokens && format.count(tokens.length, "token"),
    mask && `${format.number(mask.filter(Boolean).length)} sampled`,
    version != null && `policy ${version}`,
    captured.length && `captured: ${captured.join(", ")}`,
  ];
  const hidden = messages.length - SHOWN_MESSAGES;
  const firstLate = firstLateMessage(calls ?? []);
  const shown = messages.map((each, index) => (index < hidden ? null : message(each, index >= firstLate)));
  const earlier = hidden > 0 ? aside(`Not shown: ${format.count(hidden, "earlier message")}.`) : null;
  return h("div", { id: "trace" }, folded(`Trace: ${about.filter(Boolean).join(" · ")}`, earlier, shown));
}

/** Calls that no step followed come last, and each call says how many of the new messages are its own. */
function firstLateMessage(calls) {
  if (!calls.some((call) => call.late)) return Infinity;
  const pieces = calls.filter((call) => !call.late).flatMap((call) => call.messages);
  return pieces.filter(Number.isInteger).reduce((sum, count) => sum + count, 0);
}

function message({ role, content, ...rest }, isLate) {
  const more = Object.entries(rest).filter(([, value]) => value != null && value.length !== 0);
  const title = h("div", { class: "row" }, h("strong", {}, format.value(role)), isLate ? badge("after the step") : null);
  const text = typeof content === "string" ? block(content) : content == null ? null : json(content);
  return h("div", { class: "entry" }, title, text, more.length ? json(Object.fromEntries(more)) : null);
}
