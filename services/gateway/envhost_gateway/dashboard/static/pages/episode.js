// Shows one episode: its steps or conversation, its grades, its group and its forks. The URL contains the selected
// step, unless the page is following a live episode.

import { call, environments, get, post, query, thisTab, url } from "../api.js";
import { $, fill, h, offer } from "../dom.js";
import { Conversation } from "../episode/conversation.js";
import { forkIntoPlayground } from "../episode/forking.js";
import { isGrading, showGrades } from "../episode/grades.js";
import { showForks, showGroup } from "../episode/relatives.js";
import { showStep } from "../episode/step.js";
import { PAGE_STEPS, StepPages } from "../episode/step_pages.js";
import { showSummary } from "../episode/summary.js";
import { sessionSlot, stepLine } from "../episodes.js";
import { showFailures } from "../failures.js";
import { HERE, parameters, showLink, subject } from "../links.js";
import { loadOwners } from "../owners.js";
import { aside } from "../parts.js";
import { action, confirmed, every, isOutage, start } from "../shell.js";

const QUIET_S = 3;
const RELATIVES_S = 5;
const pages = new StepPages(subject);
const conversation = new Conversation($("conversation"), pages);

/** The description of the episode's environment, if that is still hosted. */
let hosted;
/** The path that ends the episode's session, if whoever is looking may do that. */
let endingPath;
let selected = Math.max(0, Number.parseInt(parameters.step) || 0);
let tab = parameters.tab === "conversation" ? "conversation" : "step";

const isLive = () => pages.episode.status === "live";
const linkTo = (step, name = tab) => HERE + query({ step, tab: name === "step" ? null : name });
const noteLink = () => showLink(linkTo($("follow").checked ? null : selected));

async function refresh() {
  await pages.load(selected);
  if ($("follow").checked || selected > pages.episode.last_step) selected = pages.episode.last_step;
  showSummary(pages.episode);
  showGrades(pages.episode, refresh);
  $("following").hidden = !isLive();
  $("end").hidden = !(isLive() && endingPath);
  await showSelected();
}

async function select(number, name = tab) {
  const isOnlyTheTab = number === selected && name !== tab;
  if (!isOnlyTheTab) $("follow").checked = false;
  [selected, tab] = [Math.min(Math.max(0, number), pages.episode.last_step), name];
  noteLink();
  await showSelected();
}

async function showSelected() {
  if (!pages.holds(selected)) await pages.load(selected);
  if (!pages.holds(selected)) return;
  listSteps();
  for (const link of $("tabs").children) {
    link.search = query({ step: selected, tab: link.dataset.tab });
    link.ariaCurrent = link.dataset.tab === tab ? "page" : null;
  }
  $("step").hidden = tab !== "step";
  $("conversation-tab").hidden = tab !== "conversation";
  await (tab === "step" ? showStep(pages, selected, hosted) : conversation.show());
}

function revealSelected() {
  const place = tab === "step" ? $("tabs") : $("conversation").querySelector(`[data-turn="${selected}"]`);
  (place ?? $("tabs")).scrollIntoView({ block: tab === "step" ? "nearest" : "start" });
}

function listSteps() {
  const { first, episode } = pages;
  const list = $("steps");
  const wasAt = list.querySelector("[aria-current]")?.dataset.step;
  const marks = ({ step }) => ({ href: linkTo(step), "aria-current": step === selected && "step", "data-step": step });
  const jump = (text, number) => h("a", { class: "button", href: linkTo(number), "data-step": number }, text);
  const hasLater = first + PAGE_STEPS <= episode.last_step;
  const earlier = first > 0 && [jump("First", 0), jump("Earlier", first - 1)];
  fill(list, pages.listed.map((step) => stepLine(subject, step, marks(step))));
  fill($("pager"), earlier, hasLater && [jump("Later", first + PAGE_STEPS), jump("Last", episode.last_step)]);
  fill($("conversation-start"), first > 0 && jump(`Before step ${first}`, first - 1));
  fill($("conversation-end"), hasLater && jump(`Read on from step ${first + PAGE_STEPS}`, first + PAGE_STEPS));
  if (wasAt === String(selected)) return;
  const { offsetTop: top, offsetHeight: height } = list.querySelector("[aria-current]");
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + 2 * height - list.clientHeight));
}

/** A visitor cannot see an episode's session id, and so can end only the session of this tab's playground. */
async function findEndingPath() {
  if (pages.episode.session_id) return `${pages.path}/session`;
  const own = isLive() && thisTab.getItem(sessionSlot(pages.episode.env));
  const latest = own && (await get(url`/v1/sessions/${own}`).catch(() => null));
  return latest?.episode_id === subject ? url`/v1/sessions/${own}` : null;
}

async function endSession() {
  const question = "End this session? Its agent can take no further step, and the episode is archived as abandoned.";
  if (!(await confirmed(question, "End it"))) return;
  await call("DELETE", endingPath);
  await refresh();
}

function listen() {
  const go = (number, name) => action(() => select(number, name).then(revealSelected));
  const grade = () => post(`${pages.path}/grades`, { grader: $("grading").elements.grader.value });
  const fork = ({ currentTarget }) => forkIntoPlayground(pages.episode, Number(currentTarget.value));
  $("fork").onclick = $("retry").onclick = action(fork);
  $("end").onclick = action(endSession);
  $("grading").onsubmit = action(() => grade().then(refresh));
  $("follow").onchange = noteLink;
  $("page").onclick = (event) => {
    const link = event.target.closest("a[data-step], a[data-tab]")?.dataset;
    if (link && !event.ctrlKey && !event.metaKey) go(Number(link.step ?? selected), link.tab)(event);
  };
  document.body.onkeydown = (event) => {
    const move = { j: 1, k: -1 }[event.key];
    if (move && !event.ctrlKey && !event.metaKey && !event.target.matches("select, textarea"))
      go(selected + move)(event);
  };
}

/** If the gateway refuses a card's request, the card shows the error and the rest of the page is kept. */
function keepFresh(id, show) {
  const refused = (error) => (isOutage(error) ? Promise.reject(error) : fill($(id), aside(error.message)));
  $(id).parentElement.hidden = false;
  return every(RELATIVES_S, () => show(pages.episode).catch(refused));
}

start(async (me) => {
  const [envs] = await Promise.all([environments(), pages.load(selected), loadOwners(me)]);
  hosted = envs.find((env) => env.name === pages.episode.env);
  offer($("grading").elements.grader, (hosted?.graders ?? []).map(({ name }) => [name, name]));
  endingPath = await findEndingPath();
  $("follow").checked = isLive() && !parameters.step;
  listen();
  await every(() => (isLive() || isGrading(pages.episode) ? 1 : QUIET_S), refresh);
  if (tab === "conversation" && selected && $("tabs")) revealSelected();
  if (me.admin) await every(5, () => showFailures({ env: pages.episode.env, episode_id: subject }));
  if (me.access !== "public") await Promise.all([keepFresh("group", showGroup), keepFresh("forks", showForks)]);
});
