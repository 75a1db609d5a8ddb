// Statistics of the selected episodes: groups, curves over time, and the pass rate of each task or scenario.

import { SLOW_READ_S, get, query } from "../api.js";
import { $, fill, h } from "../dom.js";
import { prepareFilters } from "../filter_form.js";
import { filters } from "../filters.js";
import * as format from "../format.js";
import { parameters } from "../links.js";
import { loadOwners } from "../owners.js";
import { bar, card, empty, notice, score, table, tabs, tile } from "../parts.js";
import { action, every, start } from "../shell.js";
import { KINDS_OF_GROUP, drawTimeline } from "../timeline.js";

const ROWS = 25;
const SHORTEST_PAUSE_S = 10;
/** The refresh interval, as a multiple of the last request's duration. It limits the load from an open page. */
const PAUSE_FACTOR = 30;
const by = parameters.by || "scenario";
const order = parameters.order || "hardest";

function tiles(stats) {
  const { forfeited, abandoned, lost } = stats.endings;
  const leftOut = abandoned + lost;
  const counting = forfeited ? `with ${format.count(forfeited, "forfeit")} as failed` : "";
  return [
    tile(
      "Episodes",
      format.number(stats.episodes),
      leftOut ? `the means leave out ${format.number(leftOut)} abandoned or lost` : "",
    ),
    tile(
      "Pass rate",
      format.percent(stats.success_rate),
      stats.success_rate == null ? "no episode has a verdict" : counting,
    ),
    tile(
      "Mean score",
      format.about(stats.mean_score),
      forfeited && stats.mean_score != null ? "with each forfeit as 0" : "",
    ),
    tile("Mean reward", format.about(stats.mean_reward), forfeited ? "with no penalty for a forfeit" : "of an episode"),
    tile("Mean length", format.about(stats.mean_steps), "steps"),
  ];
}

function showGroups({ groups, group_count: count }) {
  const share = ([kind, name]) => tile(name, format.percent(groups[kind] / count), format.count(groups[kind], "group"));
  const none = empty("No scenario has been played twice", "So there are no groups among these episodes.");
  fill($("group-count"), format.count(count, "group"));
  fill($("groups"), count ? KINDS_OF_GROUP.map(share) : none);
  $("group-shares").hidden = !count;
}

function rowTable(rows) {
  const narrower = (row) => (by === "scenario" ? { group_of: row.episode_id } : { env: row.env, task: row.task });
  const episodes = (row) =>
    h(
      "a",
      { href: `/ui/episodes${query({ ...filters, ...narrower(row), order: "-score" })}` },
      format.count(row.episodes, "episode"),
    );
  const passRate = ({ success_rate: rate }) =>
    rate == null ? format.DASH : h("span", { class: "score" }, bar(rate, "good"), format.percent(rate));
  const columns = [
    ["Environment", (row) => row.env],
    ["Task", (row) => row.task ?? format.DASH, "wrap"],
    ...(by === "scenario"
      ? [
          ["Split", (row) => row.split],
          ["Seed", (row) => String(row.seed), "number"],
        ]
      : []),
    ["Pass rate", passRate],
    ["Score", (row) => score(row.mean_score)],
    ["Reward", (row) => format.about(row.mean_reward), "number"],
    ["Steps", (row) => format.about(row.mean_steps), "number"],
    ["Episodes", episodes, "number"],
  ];
  return table("Pass rates", columns, rows);
}

function notices({ episodes, uncounted }) {
  const waiting = "A worker has yet to archive them or to add them up.";
  const isScoreFiltered = (filters.min_score ?? filters.max_score) != null;
  return [
    uncounted > 0 && notice("warning", `Up to ${format.count(uncounted, "episode")} are not counted yet.`, waiting),
    isScoreFiltered &&
      notice("warning", "The score filter leaves out forfeited episodes,", "since they have no score."),
    !episodes && card(null, empty("No ended episode matches", "Statistics appear as soon as an episode ends.")),
  ];
}

let drawn;
let pauseS = SHORTEST_PAUSE_S;

async function refresh() {
  const began = performance.now();
  const stats = await get("/v1/stats", { ...filters, by, order, limit: ROWS }, SLOW_READ_S);
  pauseS = Math.max(SHORTEST_PAUSE_S, (PAUSE_FACTOR * (performance.now() - began)) / 1000);
  fill($("notices"), notices(stats));
  $("figures").hidden = !stats.episodes;
  if (!stats.episodes) return;
  fill($("tiles"), tiles(stats));
  showGroups(stats);
  const all = format.count(stats.row_count, by);
  fill($("row-count"), stats.row_count > ROWS ? `the ${ROWS} ${order} of ${all}` : all);
  fill($("rows"), rowTable(stats.rows));
  const timeline = JSON.stringify(stats.timeline);
  if (timeline !== drawn) await drawTimeline(stats);
  drawn = timeline;
}

async function exportScenarios() {
  const { rows } = await get("/v1/stats", { ...filters, by: "scenario", order, options: true }, SLOW_READ_S);
  const file = new Blob(
    rows.map((row) => `${JSON.stringify(row)}\n`),
    { type: "application/jsonl" },
  );
  const link = h("a", { href: URL.createObjectURL(file), download: "scenarios.jsonl" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

start(async (me) => {
  await loadOwners(me);
  const path = (change) => `/ui/stats${query({ ...filters, by, order, ...change })}#subjects`;
  fill(
    $("subjects"),
    tabs({ scenario: "Scenarios", task: "Tasks" }, by, (each) => path({ by: each })),
  );
  fill(
    $("orders"),
    tabs({ hardest: "Hardest first", easiest: "Easiest first" }, order, (each) => path({ order: each })),
  );
  const related = { "/ui/episodes": "These episodes", "/ui/scan": "Ask the judge" };
  const button = ([page, text]) => h("a", { class: "button", href: page + query(filters) }, text);
  fill($("related"), Object.entries(related).map(button));
  $("export").onclick = action(exportScenarios);
  const other = { by: parameters.by, order: parameters.order };
  await Promise.all([prepareFilters(me, filters, other), every(() => pauseS, refresh)]);
  if (location.hash === "#subjects") $("subjects").scrollIntoView();
});
