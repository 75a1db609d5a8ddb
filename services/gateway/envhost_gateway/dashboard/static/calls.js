// Shows a step's recorded calls: its requests to models, to its sandbox and to other services.

import { h } from "./dom.js";
import * as format from "./format.js";
import { aside, badge, block, json } from "./parts.js";

const SHOWN_COMMAND_CHARS = 4000;
const CHANGE_TONES = new Map([
  ["added", "good"],
  ["modified", "warning"],
  ["deleted", "bad"],
]);

/** The command of an action that calls the tool `bash`. Its arguments may be the JSON text of an object. */
export function commandOf(action) {
  if (action?.tool !== "bash") return null;
  try {
    const { command } = typeof action.arguments === "string" ? JSON.parse(action.arguments) : action.arguments;
    return typeof command === "string" ? command : null;
  } catch {
    return null;
  }
}

export const commandBlock = (command) => h("pre", { class: "command", tabindex: 0 }, command);

export function recordedCalls(step) {
  const entry = (call) => {
    const { kind, name, duration_s: seconds, input_tokens: read, output_tokens: written } = call;
    const tokens = (read || written) && `${format.number(read)} tokens in, ${format.number(written)} out`;
    const cost = h("span", { class: "muted" }, [format.duration(seconds), tokens].filter(Boolean).join(" · "));
    const title = h("span", { class: "grow" }, h("strong", {}, name), " ", badge(kind), endings(call));
    return h("div", { class: "entry" }, h("div", { class: "row" }, title, cost), body(call, step));
  };
  return h("div", { class: "calls" }, step.calls.map(entry));
}

function body({ kind, result }, step) {
  if (kind === "shell" && result?.snapshot) return shellResult(result, step);
  return kind === "llm" && typeof result?.text === "string" ? block(result.text) : json(result);
}

/** How a shell call ended. */
function endings({ kind, name, result }) {
  if (kind !== "shell" || !result) return null;
  const code = result.exit_code ?? 0;
  const marks = [
    name === "run" && (result.timed_out ? ["bad", "timed out"] : [code ? "bad" : "good", `exit code ${code}`]),
    result.out_of_memory && ["bad", "out of memory"],
    result.truncated && ["warning", "output cut"],
    result.error && ["bad", result.error],
  ];
  return marks.filter(Boolean).map(([tone, text]) => [" ", h("span", { class: `badge ${tone}` }, text)]);
}

/** The agent's own command and output are shown as the step's action and observation, and are not repeated. */
function shellResult({ command = "", output = "", path, changes = [], unlisted_changes: more }, step) {
  const own = commandOf(step.action);
  const isOwn = own === command || (command.length >= SHOWN_COMMAND_CHARS && own?.startsWith(command));
  const wasSeen = isOwn && String(step.observation?.result).includes(output.trimEnd());
  const named = (file) => h("span", { class: "mono prose" }, file);
  const change = ({ kind, path: file }) =>
    h("li", {}, h("span", { class: `toned ${CHANGE_TONES.get(kind) ?? "plain"}` }, kind), named(file));
  const list = { class: "changes", tabindex: 0, "aria-label": "Changed files" };
  return [
    command && !isOwn ? commandBlock(command) : null,
    output && !wasSeen ? block(output) : null,
    path ? named(path) : null,
    changes.length ? h("ul", list, changes.map(change)) : null,
    more ? aside(`And ${format.count(more, "more change")}.`) : null,
    isOwn && !changes.length ? aside("No file changed.") : null,
  ];
}
