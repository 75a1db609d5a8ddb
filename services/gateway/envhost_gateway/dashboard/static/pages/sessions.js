// The open sessions, with ways to close one or all that match.

import { call, get, query, url } from "../api.js";
import { $, fill, h } from "../dom.js";
import { statusBadge } from "../episodes.js";
import { prepareFilters } from "../filter_form.js";
import { filters } from "../filters.js";
import * as format from "../format.js";
import { parameters } from "../links.js";
import { loadOwners, ownerName } from "../owners.js";
import { empty, episodeLink, labels, notice, pager, table, when } from "../parts.js";
import { action, confirmed, every, rowButton, start } from "../shell.js";

const PAGE = 100;
const CONSEQUENCE = "An agent can take no further step in a closed session, and an unfinished episode is abandoned.";
const chosen = Object.fromEntries(Object.entries(filters).filter(([name]) => ["env", "label", "owner"].includes(name)));
let me;

async function close({ session_id: id, owner }) {
  if (!(await confirmed(`Close the session “${id}”? ${CONSEQUENCE}`, "Close it"))) return;
  await call("DELETE", url`/v1/sessions/${id}` + query({ owner }));
  await refresh();
}

/** One request closes the sessions of one owner. */
async function closeAll() {
  const whose =
    chosen.owner && chosen.owner !== me.owner ? `the sessions of ${ownerName(chosen.owner)}` : "your sessions";
  const which = chosen.env || chosen.label ? " that match the filters" : "";
  if (!(await confirmed(`Close all ${whose}${which}, on every page? ${CONSEQUENCE}`, "Close them"))) return;
  const { closed } = await call("DELETE", `/v1/sessions${query({ ...chosen, all: true })}`);
  fill($("closed"), notice("good", `Closed ${format.count(closed, "session")}.`));
  await refresh();
}

function sessionTable(sessions) {
  const columns = [
    ["Session", (each) => h("span", { class: "mono" }, each.session_id), "wrap"],
    ["Environment", (each) => each.env],
    ["Episode", (each) => [episodeLink(each.episode_id), " ", statusBadge(each)]],
    ["Steps", (each) => format.number(each.last_step), "number"],
    ["Labels", (each) => labels(each.labels), "wrap"],
    me.admin && sessions.some((each) => each.owner !== "local") && ["Owner", (each) => ownerName(each.owner), "wrap"],
    ["Last step", (each) => when(each.updated_at)],
    ["", (each) => rowButton("Close", `${each.owner}/${each.session_id}`, () => close(each)), "number"],
  ];
  return table("Sessions", columns.filter(Boolean), sessions);
}

async function refresh() {
  const { cursor } = parameters;
  const { sessions, next_cursor: next } = await get("/v1/sessions", { ...chosen, cursor, limit: PAGE });
  const none = next
    ? empty("No match among the sessions looked at so far", "Press Next to look further.")
    : empty(Object.keys(chosen).length ? "No open session matches" : "No session is open");
  fill($("sessions"), sessions.length ? sessionTable(sessions) : none);
  const hasOneOwner = sessions.every((each) => each.owner === (chosen.owner ?? me.owner));
  const advice = !hasOneOwner && h("small", {}, " Choose an owner to close many at once.");
  fill($("count"), format.count(sessions.length, "session") + (cursor || next ? " on this page" : ""), advice);
  $("close-all").hidden = !(sessions.length && hasOneOwner);
  pager($("pager"), parameters, next);
}

start(async (visitor) => {
  me = visitor;
  await loadOwners(me);
  $("close-all").onclick = action(closeAll);
  await Promise.all([prepareFilters(me, chosen), every(5, refresh)]);
});
