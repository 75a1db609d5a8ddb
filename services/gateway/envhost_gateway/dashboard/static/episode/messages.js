// Renders a message in OpenAI's chat format. A trace may contain any JSON, so every field is checked.

import { commandBlock, commandOf } from "../calls.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { aside, folded, json } from "../parts.js";
import { fields } from "../widgets/view.js";

const SHOWN_LINES = 14;
const SHOWN_CHARS = 1400;
const ROLES = new Map(
  Object.entries({
    system: "System",
    developer: "Developer",
    user: "User",
    assistant: "Assistant",
    tool: "Tool result",
    function: "Tool result",
  }),
);
const [THINK, END_THINK] = ["<think>", "</think>"];

const isObject = (value) => value?.constructor === Object;
const isGiven = (value) => value != null && value.length !== 0;

/** `isReply` means that the model produced the message. `marks` are shown next to its role. */
export function shownMessage(message, isReply = false, ...marks) {
  const { role, content, name, tool_call_id: answered, tool_calls: calls, refusal, weight, ...others } = message;
  const { reasoning_content: thought, reasoning: sameThought, ...rest } = others;
  const [inline, said] = role === "assistant" ? splitReasoning(content) : [null, content];
  const thoughts = [...new Set([thought, sameThought, inline].filter(isGiven))];
  const about = [name, answered].filter(isGiven).map(format.value).join(" · ");
  const title = h("strong", {}, ROLES.get(role) ?? format.value(role));
  const more = Object.entries(rest).filter(([, value]) => isGiven(value));
  const body = [
    ...thoughts.map(reasoning),
    isGiven(said) && (role === "tool" ? toolResult(said) : parts(said)),
    isGiven(refusal) && labelled("Refusal", parts(refusal)),
    ...[calls ?? []].flat().map(toolCall),
  ].filter(Boolean);
  return h(
    "div",
    { class: `message ${isReply ? "reply" : ""}` },
    h("div", { class: "row" }, title, about ? h("small", {}, about) : null, marks),
    body.length ? body : aside("This message is empty."),
    more.length ? folded("Other fields", json(Object.fromEntries(more))) : null,
  );
}

/** A message's content and tool calls, used to tell whether two versions differ in more than their reasoning. */
export function substanceOf({ content, tool_calls: calls }) {
  const called = [calls ?? []].flat().map((call) => [call?.function?.name, parsed(call?.function?.arguments)]);
  return JSON.stringify([splitReasoning(content)[1] || null, called]);
}

/** Some servers leave out the opening tag, and reasoning that never ended lacks the closing one. */
function splitReasoning(content) {
  if (typeof content !== "string") return [null, content];
  const [text, end] = [content.trim(), content.trim().lastIndexOf(END_THINK)];
  const start = text.startsWith(THINK) ? THINK.length : 0;
  if (end < 0) return start ? [text.slice(start).trim(), ""] : [null, text];
  return [text.slice(start, end).trim(), text.slice(end + END_THINK.length).trim()];
}

const labelled = (label, ...content) => h("div", { class: "stack tight" }, h("h3", {}, label), content);
const reasoning = (thought) => h("div", { class: "reasoning" }, h("h3", {}, "Reasoning"), parts(thought));

/** Renders a message's content, which is a string or a list of parts. */
function parts(content) {
  if (typeof content === "string") return longText(content);
  if (Array.isArray(content)) return content.map(parts);
  if (typeof content?.text === "string") return longText(content.text);
  if (typeof content?.thinking === "string") return reasoning(content.thinking);
  return content?.type === "image_url" ? aside("An image, which is not shown.") : json(content);
}

/** Shows the start of a text and collapses the rest. The browser's search still finds the collapsed part. */
export function longText(text) {
  const said = (part) => h("div", { class: "said" }, part);
  const start = text.slice(0, SHOWN_CHARS).split("\n", SHOWN_LINES).join("\n");
  const end = start.length < SHOWN_CHARS ? start.length : start.search(/\s\S*$/);
  if (end <= 0 || text.length - end < SHOWN_CHARS / 4) return said(text);
  const rest = text.slice(end + 1);
  return [said(text.slice(0, end)), folded(format.count(rest.length, "more character"), said(rest))];
}

/** Parses a JSON string. Any other value is returned unchanged. */
export function parsed(text) {
  try {
    return typeof text === "string" ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

const toolResult = (content) => (isObject(parsed(content)) ? fields(parsed(content)) : parts(content));

function toolCall(call) {
  if (!isObject(call?.function)) return labelled("Tool call", parts(call));
  const { name, arguments: given } = call.function;
  const title = ["Calls ", h("code", {}, format.value(name)), " ", h("small", {}, format.value(call.id ?? ""))];
  return labelled(title, isGiven(given) ? toolArguments(name, given) : null);
}

/** Arguments that are not a JSON object are shown as the model wrote them. */
export function toolArguments(tool, given) {
  const [command, values] = [commandOf({ tool, arguments: given }), parsed(given)];
  if (command != null) return commandBlock(command);
  return isObject(values) ? fields(values) : parts(given);
}
