// The overview: what is wrong, the figures of all gateways, and the latest episodes.

import { get, query, url } from "../api.js";
import { draw } from "../charts.js";
import { $, fill, h } from "../dom.js";
import { episodeTable } from "../episode_table.js";
import { showFailures } from "../failures.js";
import * as format from "../format.js";
import { parameters } from "../links.js";
import { loadOwners } from "../owners.js";
import { badge, empty, markTab, notice, table, tile, withCode } from "../parts.js";
import { every, start } from "../shell.js";

const windowS = Number(parameters.window ?? 300);

/** The problems cover the whole service, but with an agent's key their links show only that key's work. */
function health(problems, me) {
  const line = ({ severity, message, remedy, page, filters }) => {
    const link = page && h("a", { href: url`/ui/${page}` + query(filters) }, `See ${me.admin ? "" : "your "}${page}`);
    const scope = link && !me.admin && "This counts the work of every key. ";
    return notice(severity === "critical" ? "bad" : "warning", message, withCode(remedy), " ", scope, link);
  };
  return problems.length
    ? problems.map(line)
    : notice("good", "All is well.", "The stores, the workers and every environment answer.");
}

function tiles({ journal, last_minute: minute }) {
  const limit = journal?.memory_limit_bytes;
  const waited = journal?.backlog ? `the oldest for ${format.duration(journal.backlog_age_s)}` : "episodes waiting";
  return [
    tile("Live sessions", format.number(journal?.sessions), `${format.count(minute.episodes, "reset")} a minute`),
    tile("Steps a second", format.about(minute.steps_per_s), "over the last minute"),
    tile("Step latency", format.duration(minute.p50_s), `median; p99 ${format.duration(minute.p99_s)}`),
    tile(
      "Failed steps",
      format.number(minute.failed),
      `and ${format.number(minute.refused)} refused`,
      minute.failed ? "bad" : "",
    ),
    tile("Archive backlog", format.number(journal?.backlog), waited),
    tile(
      "Redis memory",
      journal ? format.bytes(journal.memory_bytes) : format.DASH,
      limit ? `of ${format.bytes(limit)}` : "no limit set",
    ),
  ];
}

function envTable(envs) {
  const replicas = (env) => Object.values(env.replicas).reduce((sum, count) => sum + count, 0);
  const versions = (env) => {
    const all = Object.entries(env.replicas);
    return all.length > 1 ? all.map(([version, count]) => `${version} (${count})`).join(", ") : env.version;
  };
  const columns = [
    ["Name", (env) => h("a", { href: url`/ui/envs/${env.name}` }, env.name)],
    ["Status", (env) => badge(replicas(env) ? "up" : "down")],
    ["Version", versions],
    ["Replicas", replicas, "number"],
    ["Steps/s", (env) => format.about(env.last_minute.steps_per_s), "number"],
    ["p99", (env) => format.duration(env.last_minute.p99_s), "number"],
    ["Failed", (env) => format.number(env.last_minute.failed), "number"],
    ["", (env) => h("a", { href: url`/ui/playground/${env.name}`, "aria-label": `Play ${env.name}` }, "Play")],
  ];
  if (envs.length) return table("Environments", columns, envs);
  return empty("No environment has answered yet", withCode("Start one with `envhost up --env MODULE:CLASS`."));
}

function queueTable({ queues, runners }) {
  const figure =
    (field) =>
    ([, counts]) =>
      format.number(counts[field]);
  const columns = [
    ["Queue", ([name]) => h("a", { href: name === "grades" ? "/ui/jobs" : "/ui/runs" }, name)],
    ["Queued", figure("queued"), "number"],
    [
      "Running",
      ([name, counts]) => [counts.running, h("span", { class: "muted" }, ` of ${runners[name] ?? 0}`)],
      "number",
    ],
    ["Failed, 1 h", figure("failed"), "number"],
  ];
  return queues ? table("Queues", columns, Object.entries(queues)) : empty("Unknown", "The database does not answer.");
}

function drawCharts({ intervals, envs }) {
  const line = (name, value, colour) => ({
    name,
    colour,
    points: intervals.map((each) => [each.at, each.traffic && value(each)]),
  });
  const x = (time) => format.clock(time).replace(/:00$/, "");
  const axes = { x, xStep: windowS / 5, range: [intervals[0].at, intervals.at(-1).at], fromZero: true };
  const rates = envs.map(({ name }) => line(name, (each) => each.steps_per_s[name] ?? 0));
  const latencies = [line("median", (each) => each.traffic.p50_s), line("p99", (each) => each.traffic.p99_s)];
  const errors = [
    line("failed", (each) => each.traffic.failed, "bad"),
    line("refused", (each) => each.traffic.refused, "series-4"),
  ];
  return Promise.all([
    draw($("steps"), { ...axes, title: "Steps a second", lines: rates, stacked: true }),
    draw($("latency"), { ...axes, title: "Step latency", lines: latencies, y: format.duration }),
    draw($("errors"), { ...axes, title: "Errors", lines: errors, stacked: true, bars: true }),
  ]);
}

let drawn;

async function refreshFigures(me) {
  const now = await get("/v1/overview", { window_s: windowS }).catch((error) => {
    fill(
      $("health"),
      notice("bad", "The service's health is unknown.", "The figures below are the last that it gave."),
    );
    document.title = "(?) Overview · envhost";
    throw error;
  });
  const workers = now.workers == null ? "" : `, ${format.count(now.workers, "worker")}`;
  fill(
    $("scope"),
    `${format.count(now.envs.length, "environment")}, ${format.count(now.gateways, "gateway")}${workers}`,
  );
  fill($("health"), health(now.problems, me));
  fill($("tiles"), tiles(now));
  fill($("envs"), envTable(now.envs));
  fill($("queues"), queueTable(now));
  document.title = `${now.problems.length ? `(${now.problems.length}) ` : ""}Overview · envhost`;
  const series = JSON.stringify(now.intervals);
  if (series !== drawn) await drawCharts(now);
  drawn = series;
}

async function refreshEpisodes(me) {
  const { episodes } = await get("/v1/episodes", { rewards: true, limit: 8 });
  const advice = [
    h("a", { href: "/ui/playground" }, "Play one in the playground"),
    withCode(", or run `envhost eval ENV --policy random`."),
  ];
  fill($("latest"), episodes.length ? episodeTable(episodes, me) : empty("No episodes yet", advice));
}

start(async (me) => {
  markTab($("windows"), "window", String(windowS));
  const latest = loadOwners(me).then(() => every(5, () => refreshEpisodes(me)));
  await Promise.all([every(2.5, () => refreshFigures(me)), latest, me.admin && every(5, showFailures)]);
});
