// The list of episodes. Its filters and sort order come from the URL.

import { SLOW_READ_S, get, query } from "../api.js";
import { $, fill, h } from "../dom.js";
import { episodeTable } from "../episode_table.js";
import { prepareFilters } from "../filter_form.js";
import { filters } from "../filters.js";
import * as format from "../format.js";
import { goTo, parameters } from "../links.js";
import { loadOwners } from "../owners.js";
import { empty, notice, pager, tabs, withCode } from "../parts.js";
import { every, start } from "../shell.js";

const PAGE = 50;
const ORDERS = { newest: "Newest", "-score": "Highest score", score: "Lowest score" };
const order = parameters.order || undefined;
const isFiltered = Object.keys(filters).length > 0;
const listPath = (fields) => `/ui/episodes${query(fields)}`;

function nothing(hasMore) {
  if (hasMore) return empty("No match among the episodes looked at so far", "Press Next to look further.");
  if (parameters.cursor) return empty("There are no more episodes");
  if (isFiltered) return empty("No episode matches", h("a", { href: "/ui/episodes" }, "Clear the filters"));
  const play = h("a", { href: "/ui/playground" }, "Play one in the playground");
  return empty("No episodes yet", play, withCode(", or run `envhost eval ENV --policy random`."));
}

async function countOf(chosen) {
  const { count, count_is_exact: isExact } = await get(
    "/v1/episodes",
    { ...chosen, count: true, limit: 1 },
    SLOW_READ_S,
  );
  return { count, text: (isExact ? "" : "At least ") + format.count(count, "episode") };
}

/** A search is not run twice to count its results, so the count is known only if they fit on one page. */
async function showList(me) {
  const { cursor } = parameters;
  const fields = { ...filters, order, cursor, rewards: true, limit: PAGE };
  const { episodes, next_cursor: next } = await get("/v1/episodes", fields, filters.q && SLOW_READ_S);
  fill($("episodes"), episodes.length ? episodeTable(episodes, me, filters.q) : nothing(next));
  pager($("pager"), parameters, next);
  const isWhole = !cursor && !next;
  if (isWhole || filters.q)
    fill($("count"), format.count(episodes.length, "episode") + (isWhole ? "" : " on this page"));
  return isWhole;
}

/** A score filter excludes unscored episodes, although users of that filter usually want the forfeited ones too. */
async function showUnscored() {
  const { min_score: lowest, max_score: highest, scored, ...others } = filters;
  if ((lowest ?? highest) == null) return;
  const unscored = { ...others, scored: false };
  const { count, text } = await countOf(unscored);
  const why = "Forfeited, abandoned, lost and live episodes have none. ";
  const link = h("a", { href: listPath(unscored) }, "See them");
  fill(
    $("unscored"),
    count > 0 && notice("warning", `The score filter hides ${text.toLowerCase()} without a score.`, why, link),
  );
}

async function refresh(me) {
  const isWhole = await showList(me);
  const counting = !isWhole && !filters.q && countOf(filters).then(({ text }) => fill($("count"), text));
  await Promise.all([counting, showUnscored()]);
}

function findById(event) {
  event.preventDefault();
  goTo(listPath({ id: $("by-id").elements.part.value.replace("…", "").trim() }));
}

start(async (me) => {
  await loadOwners(me);
  $("by-id").onsubmit = findById;
  $("by-id").elements.part.value = filters.id ?? "";
  fill(
    $("orders"),
    tabs(ORDERS, order ?? "newest", (each) => listPath({ ...filters, order: each })),
  );
  const related = { "/ui/stats": "Statistics", "/ui/scan": "Ask the judge" };
  fill(
    $("related"),
    Object.entries(related).map(([path, text]) => h("a", { href: path + query(filters) }, text)),
  );
  if (filters.q) fill($("count"), "Searching…");
  // A filter may have to look at every live episode, so such a list is refreshed less often.
  const pauseS = filters.q ? 120 : isFiltered || order ? 20 : 5;
  await Promise.all([prepareFilters(me, filters, { order }), every(pauseS, () => refresh(me))]);
});
