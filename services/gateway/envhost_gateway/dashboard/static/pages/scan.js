// Asks the judge a question about the selected episodes, and shows its answers. The URL's `scan` identifies it.

import { call, get, post, query, url } from "../api.js";
import { $, fill, h } from "../dom.js";
import { filterTags, filters } from "../filters.js";
import * as format from "../format.js";
import { HERE, goTo, parameters } from "../links.js";
import { loadOwners } from "../owners.js";
import { aside, badge, bar, empty, episodeLink, notice, pager, score, table, when } from "../parts.js";
import { action, confirmed, every, start } from "../shell.js";

const MANY = 20;
const LONGEST_QUESTION = 20000;
const FAILURES_SHOWN = 3;
/** This is longer than the usual timeout, because the filters may include a search. */
const LIMIT_S = filters.q ? 90 : 20;

const version = parameters.scan;
const listsFailures = parameters.failed === "true";
const scanPath = url`/v1/scans/${version}`;
const link = (more) => HERE + query({ ...filters, ...more });
const episodes = (count) => format.count(count, "episode");
const waiting = (scan) => scan.queued + scan.running;
const asked = (scan) => waiting(scan) + scan.done + scan.failed;

/** The judge's model, the number of ended episodes, and the questions that were asked of them. */
let selected;
let isWorking = false;

const agreesToSpend = async (count) =>
  count <= MANY ||
  confirmed(`This asks ${selected.judge} about ${episodes(count)}, one request each, which may cost money.`, "Ask");

/** Episodes that already have this question are not asked again. */
async function ask(text) {
  const rubric = text.trim();
  if (!rubric) throw new Error("Type a question first.");
  if ([...rubric].length > LONGEST_QUESTION)
    throw new Error(`A question may have ${format.number(LONGEST_QUESTION)} characters. Shorten this one.`);
  selected = await get("/v1/scans", filters, LIMIT_S);
  const earlier = selected.scans.find((scan) => scan.current && scan.rubric === rubric);
  if (!(await agreesToSpend(selected.episodes - (earlier ? asked(earlier) : 0)))) return;
  goTo(link({ scan: (await post(`/v1/scans${query(filters)}`, { rubric })).version }));
}

async function retry(scan) {
  if (!(await agreesToSpend(scan.failed))) return;
  await post(`${scanPath}/retry${query(filters)}`);
  goTo(link({ scan: version }));
}

async function stop() {
  const { stopped } = await call("DELETE", `${scanPath}/queued${query(filters)}`);
  await refresh();
  if (!stopped && isWorking)
    throw new Error("Nothing was stopped. What is left has begun, or another key asked for it.");
}

const button = (text, key, work) => h("button", { "data-key": key, onclick: action(work) }, text);

function showSelection(all) {
  const { episodes: ended, judge } = selected;
  const list = h("a", { href: `/ui/episodes${query(filters)}` }, episodes(all));
  const isFiltered = Object.keys(filters).length > 0;
  const pick = [" To ask about fewer, open a ", h("a", { href: "/ui/runs" }, "run"), " or filter the list."];
  const live = all > ended && ` The judge reads only those that have ended: ${format.number(ended)}.`;
  const opening = isFiltered ? "Selected: " : "No filter is set, so all are selected: ";
  fill($("selected"), opening, list, ".", live, !isFiltered && pick);
  if (isFiltered) fill($("filters"), filterTags(filters, { scan: version }));
  $("judge").textContent = judge;
  $("no-judge").hidden = Boolean(judge);
  $("ask").hidden = !judge || !ended;
}

function showEarlier() {
  const question = (scan) => h("a", { href: link({ scan: scan.version }) }, format.shortened(scan.rubric));
  const columns = [
    ["Question", (scan) => [question(scan), !scan.current && h("small", {}, " (of an earlier judge)")], "wrap"],
    ["Answered", (scan) => format.number(scan.done), "number"],
    ["Above 0.5", (scan) => format.number(scan.done ? scan.above_half : null), "number"],
    ["Waiting", (scan) => format.number(waiting(scan)), "number"],
    ["Failed", (scan) => format.number(scan.failed), "number"],
    ["Asked", (scan) => when(scan.asked_at)],
  ];
  const others = selected.scans.filter((scan) => scan.version !== version);
  const title = `${version ? "Other" : "Earlier"} questions about these episodes`;
  $("earlier").hidden = !others.length;
  fill($("earlier"), h("h2", {}, title), table(title, columns, others));
}

/** Explains why some episodes have no answer yet. */
function remainder(scan, unasked) {
  const again = (text) => selected.judge && button(text, "rest", () => ask(scan.rubric));
  const row = (text, control) => h("div", { class: "row" }, h("span", { class: "muted grow" }, text), control);
  const causes = "They were not selected or still live, the scan was stopped, or a key's quota was reached.";
  return [
    waiting(scan) > 0 && row("The scan goes on if you close this page.", button("Stop", "stop", stop)),
    !scan.current && row("These answers are an earlier judge's.", again("Ask the present judge")),
    scan.current && unasked > 0 && row(`${episodes(unasked)} not asked. ${causes}`, again("Ask about the rest")),
  ];
}

function showProgress(scan, ended) {
  const total = Math.max(ended, asked(scan));
  const counts = [
    `${format.number(scan.done)} of ${format.number(total)} answered`,
    scan.failed && `${format.number(scan.failed)} failed`,
    waiting(scan) && `${format.number(waiting(scan))} waiting`,
  ];
  const found = `${format.number(scan.above_half)} above 0.5. The mean is ${scan.mean?.toFixed(2)}.`;
  fill(
    $("progress"),
    h("p", { class: "question" }, scan.rubric),
    bar(scan.done / total),
    h("p", { role: "status" }, `${counts.filter(Boolean).join(", ")}. `, scan.done > 0 && h("strong", {}, found)),
    remainder(scan, total - asked(scan)),
  );
}

function answer(result) {
  const about = [
    result.env,
    result.task,
    `seed ${result.seed}`,
    result.score != null && `episode's score ${format.number(result.score)}`,
    !result.served && "read without its instructions, as its version is no longer served",
  ];
  return h(
    "li",
    {},
    result.value == null ? badge("failed") : score(result.value),
    h("span", {}, episodeLink(result.episode_id), " ", h("small", {}, about.filter(Boolean).join(" · "))),
    h("p", {}, result.reason || "The judge gave no reason."),
  );
}

const answers = (results) => h("ol", { class: "answers" }, results.map(answer));

function showFailures(scan, some) {
  const other = listsFailures
    ? h("a", { href: link({ scan: version }) }, "See the answers")
    : scan.failed > some.length && h("a", { href: link({ scan: version, failed: true }) }, "See all failures");
  const again = scan.current && scan.failed > 0 && button("Retry the failed", "retry", () => retry(scan));
  $("failures").hidden = !scan.failed && !listsFailures;
  fill(
    $("failures"),
    h("h2", {}, `No answer for ${episodes(scan.failed)}`),
    aside("A failure is neither a yes nor a no, and is not in the mean."),
    some.length > 0 && answers(some),
    h("div", { class: "row" }, again, other),
  );
}

function showResults({ results, next_cursor: next }) {
  $("listed").hidden = !results.length && !isWorking;
  $("listed-title").textContent = listsFailures ? "Failures" : "Answers, highest first";
  const jobs = h("a", { href: "/ui/jobs?status=queued&status=running" }, "See the jobs that wait");
  fill($("results"), results.length ? answers(results) : empty("None yet", jobs));
  pager($("pager"), parameters, next);
}

async function refresh() {
  const read = (more) => get(scanPath, { ...filters, ...more }, LIMIT_S);
  const page = await read({ failed: listsFailures, cursor: parameters.cursor, limit: 50 });
  const { scan } = page;
  isWorking = Boolean(scan) && waiting(scan) > 0;
  $("progress").hidden = false;
  showResults(page);
  if (!scan) {
    $("failures").hidden = true;
    const cause = "None of these episodes was asked this link's question.";
    return fill($("progress"), notice("warning", "No answers.", cause));
  }
  showProgress(scan, page.episodes);
  const some = scan.failed && !listsFailures ? await read({ failed: true, limit: FAILURES_SHOWN }) : { results: [] };
  showFailures(scan, some.results);
}

start(async (me) => {
  const counting = get("/v1/episodes", { ...filters, count: true, limit: 1 }, LIMIT_S);
  const [{ count }, scans] = await Promise.all([counting, get("/v1/scans", filters, LIMIT_S), loadOwners(me)]);
  selected = scans;
  showSelection(Math.max(count, scans.episodes));
  showEarlier();
  $("ask").onsubmit = action(() => ask($("ask").elements.rubric.value), $("ask-problem"));
  if (version) await every(() => (isWorking ? 1 : 10) * (filters.q || selected.episodes > 2000 ? 5 : 1), refresh);
});
