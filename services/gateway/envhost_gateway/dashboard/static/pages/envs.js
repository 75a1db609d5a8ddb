// The list of environments.

import { environments, url } from "../api.js";
import { $, fill, h } from "../dom.js";
import * as format from "../format.js";
import { aside, badge, empty, withCode } from "../parts.js";
import { every, start } from "../shell.js";

function envCard(env) {
  const page = url`/ui/envs/${env.name}`;
  const figures = [
    `Version ${env.version}`,
    env.tasks.length && format.count(env.tasks.length, "task"),
    format.count(env.tools.length, "tool"),
    env.warnings.length && format.count(env.warnings.length, "warning"),
  ];
  const link = (text, href, label) => h("a", { class: "button", href, "aria-label": `${label} ${env.name}` }, text);
  return h(
    "section",
    { class: "card stack tight" },
    h("h2", {}, h("a", { href: page }, env.name), badge(env.status)),
    h("p", {}, env.description),
    aside(figures.filter(Boolean).join(" · ")),
    h(
      "div",
      { class: "row" },
      link("Play", url`/ui/playground/${env.name}`, "Play"),
      link("Connect", `${page}#connect`, "Connect to"),
    ),
  );
}

async function refresh() {
  const envs = await environments();
  const advice = withCode("Start one with `envhost up --env MODULE:CLASS`.");
  fill($("envs"), envs.length ? envs.map(envCard) : empty("No environment has answered yet", advice));
}

start(() => every(5, refresh));
