// The card that says how to connect to an environment: its addresses, and an example for each kind of client.

import { $, h, offer } from "../dom.js";
import { PREFIX } from "../links.js";
import { withCode } from "../parts.js";
import { copyable, program } from "./copying.js";
import { CLIENTS, addresses } from "./examples.js";
import { calls, firstCall, firstReset } from "./first_action.js";

const KEY_NOTE = " It reads your key from the variable `ENVHOST_API_KEY`.";

function showAddresses(env) {
  const { service, openenv, mcp } = addresses(env.name);
  const entry = (title, address) => h("div", {}, h("dt", {}, title), h("dd", {}, copyable(address, title)));
  $("addresses").replaceChildren(
    entry("Service address", service),
    entry("OpenEnv base URL", openenv),
    entry("MCP server", mcp),
  );
  $("proxied").hidden = !PREFIX;
}

function placeholderNote(placeholders) {
  const names = [...new Set(placeholders)].map((name, index) => [index ? ", " : "", h("code", {}, name)]);
  return names.length ? h("p", { class: "notice" }, "Replace ", names, " with your own.") : "";
}

function showExample(env, needsKey) {
  const form = $("example-choices").elements;
  const { write, needs } = CLIENTS[form.client.value];
  const reset = firstReset(env, env.tasks[form.task.selectedIndex]);
  const call = calls(env)[form.tool.selectedIndex];
  $("example").replaceChildren(
    program(write({ name: env.name, reset, call, needsKey }), withCode(needs + (needsKey ? KEY_NOTE : ""))),
    placeholderNote([...reset.placeholders, ...call.placeholders]),
  );
}

function offerChoices(select, names, chosen) {
  offer(select, names.map((name) => [name, name]), chosen);
  select.closest("label").hidden = names.length < 2;
}

/** Draws the card. If it is called again after the environment has changed, it keeps the user's selections. */
export function showConnect(env, needsKey) {
  const form = $("example-choices");
  const choice = ([value, { title }], index) =>
    h("label", {}, h("input", { type: "radio", name: "client", value, checked: index === 0 }), title);
  if (!form.elements.client) $("clients").append(...Object.entries(CLIENTS).map(choice));
  const { task, tool } = form.elements;
  offerChoices(task, env.tasks.map((each) => each.id), task.value);
  offerChoices(tool, env.tools.map((each) => each.function.name), tool.value || firstCall(env).tool);
  form.onchange = () => showExample(env, needsKey);
  showAddresses(env);
  showExample(env, needsKey);
}
