// The list of episodes. Its filters are the link's parameters.

import { environments, get, query } from "../api.js";
import { $, fill, h, offer } from "../dom.js";
import { HERE, goTo, parameters } from "../links.js";
import { episodeTable } from "../episodes.js";
import { empty, pager, withCode } from "../parts.js";
import { every, start } from "../shell.js";

const form = $("filters");
// A link may have gained parameters on its way, such as utm_source, which the gateway would refuse.
const NAMES = "env env_version task split seed owner status label min_score max_score forks parent mismatch cursor";
const filters = Object.fromEntries(NAMES.split(" ").map((name) => [name, parameters[name]]));
const isFiltered = Object.values(filters).some(Boolean);

function prepareFilters(envs) {
  const { env, task } = form.elements;
  const choices = (names) => [["", "Any"], ...[...new Set(names)].filter(Boolean).map((name) => [name, name])];
  const tasks = () =>
    envs.filter((each) => [each.name, ""].includes(env.value)).flatMap((each) => each.tasks.map(({ id }) => id));
  offer(env, choices([...envs.map((each) => each.name), parameters.env]));
  env.value = parameters.env ?? "";
  offer(task, choices([...tasks(), parameters.task]));
  for (const control of form.querySelectorAll("[name]")) control.value = parameters[control.name] ?? "";
  env.onchange = () => offer(task, choices(tasks()));
  form.onsubmit = (event) => {
    event.preventDefault();
    goTo(HERE + query(Object.fromEntries(new FormData(form))));
  };
}

function nothing(hasOlder) {
  if (hasOlder) return empty("No match among the newest episodes", "Press Older to look further.");
  if (isFiltered) return empty("No episode matches", h("a", { href: "/ui/episodes" }, "Clear the filters"));
  const play = h("a", { href: "/ui/playground" }, "Play one in the playground");
  return empty("No episodes yet", play, withCode(", or run `envhost eval ENV --policy random`."));
}

async function refresh() {
  const { episodes, next_cursor: next } = await get("/v1/episodes", { ...filters, limit: 50 });
  fill($("episodes"), episodes.length ? episodeTable(episodes) : nothing(next));
  pager($("pager"), parameters, next);
}

// A filter may have to look at every live episode, so such a list is refreshed less often.
start(() => Promise.all([environments().then(prepareFilters), every(isFiltered ? 20 : 5, refresh)]));
