// The small pieces that pages share.

import { query, url } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { HERE } from "./links.js";

const TONES = new Map(
  Object.entries({
    active: ["live", "running"],
    good: ["finished", "done", "up"],
    warning: ["truncated", "queued", "stopping", "interrupted"],
    bad: ["lost", "failed", "degraded", "down", "mismatch"],
  }).flatMap(([tone, statuses]) => statuses.map((status) => [status, tone])),
);
const PAGES_REMEMBERED = 40;
const LONG_TEXT = 15;

export const badge = (status) => h("span", { class: `badge ${TONES.get(status) ?? "plain"}` }, status);
export const when = (time) => h("span", { class: "muted", title: format.moment(time) }, format.ago(time));
export const card = (title, ...content) => h("section", { class: "card" }, title ? h("h2", {}, title) : null, content);
export const aside = (text) => h("p", { class: "muted" }, text);
export const block = (text) => h("pre", { tabindex: 0 }, text);
export const json = (item) => block(JSON.stringify(item, null, 2));
export const folded = (title, ...content) => h("details", {}, h("summary", {}, title), content);

/** Text in which `backticks` mark code. */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

export const notice = (tone, headline, ...more) =>
  h("p", { class: `notice ${tone}` }, h("strong", {}, headline), " ", more);

/** An environment's warnings, or those that a run kept. */
export const warnings = (texts) =>
  Array.isArray(texts) && texts.map((text) => h("p", { class: "notice warning" }, withCode(String(text))));

export const empty = (headline, ...advice) =>
  h("div", { class: "empty" }, h("strong", {}, headline), h("p", {}, advice));

export function bar(share, tone = "") {
  const filled = h("div");
  filled.style.width = `${Math.round(100 * Math.min(1, Math.max(0, share)))}%`;
  return h("div", { class: `bar ${tone}`, "aria-hidden": "true" }, filled);
}

export const score = (value) =>
  value == null ? format.DASH : h("span", { class: "score" }, bar(value), value.toFixed(2));

export function reward(value) {
  const tone = value > 0 ? "good" : value < 0 ? "bad" : "plain";
  return h("span", { class: `toned ${tone}` }, format.signed(value));
}

/** The named parts of a step's reward. */
export function rewardParts(metadata) {
  const part = ([name, value]) => h("span", { class: "tag" }, `${name} `, reward(value));
  return h("div", { class: "tags" }, Object.entries(metadata?.reward_components ?? {}).map(part));
}

export function tile(name, figure, note = "", tone = "") {
  const body = [h("dd", { class: "figure" }, figure), h("dd", {}, h("small", {}, note))];
  return h("dl", { class: `card tile ${tone}` }, h("dt", {}, name), body);
}

/** Pairs of a name and its text or element. */
export function facts(pairs) {
  const fact = ([name, item]) => {
    const isLong = (item.textContent ?? item).length > LONG_TEXT;
    return h("div", { class: isLong && "long" }, h("dt", {}, name), h("dd", {}, item));
  };
  return h("dl", { class: "facts" }, pairs.filter(Boolean).map(fact));
}

/**
 * Builds a table. A column is a title, a function from row to cell, and an optional class: `number`, `wrap` or `wrap
 * brief`.
 */
export function table(label, columns, rows, marked = null) {
  const head = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const line = (row, index) => {
    const cells = columns.map(([title, cell, kind]) =>
      h("td", { class: kind, "data-title": title || null }, cell(row)),
    );
    return h("tr", { class: index === marked && "marked", "aria-current": index === marked && "true" }, cells);
  };
  const whole = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows.map(line)));
  return h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, whole);
}

export const episodePath = (id, step) => url`/ui/episodes/${id}` + query({ step });
export const episodeLink = (id) => h("a", { class: "mono", href: episodePath(id), title: id }, id.slice(-10));

export function labels(pairs) {
  const tag = ([name, value]) => {
    const label = `${name}=${value}`;
    return h("a", { class: "tag", title: label, href: `/ui/episodes${query({ label })}` }, label);
  };
  return h("div", { class: "tags" }, Object.entries(pairs).map(tag));
}

/** Mark the link in `tabs` whose parameter `name` has this value. */
export function markTab(tabs, name, value) {
  for (const link of tabs.children) {
    if (new URL(link.href).searchParams.get(name) === value) link.setAttribute("aria-current", "page");
  }
}

/** Links for a `.tabs` element. `titles` has a title for each value, and `pathOf` gives a value's link. */
export const tabs = (titles, current, pathOf) =>
  Object.entries(titles).map(([value, title]) =>
    h("a", { href: pathOf(value), "aria-current": value === current && "page" }, title),
  );

/**
 * Builds links to the first, previous and next page of a list. Cursors only lead forwards, so the URL's `earlier`
 * parameter stores the cursors of the previous pages, with "first" for the first page.
 */
export function pager(element, { cursor, earlier, ...fields }, next) {
  const trail = cursor && earlier != null ? earlier.split(" ").map((each) => each.replace(/^first$/, "")) : [];
  const link = (text, to, before) => {
    const kept = before.slice(-PAGES_REMEMBERED).map((each) => each || "first");
    return h("a", { class: "button", href: HERE + query({ ...fields, cursor: to, earlier: kept.join(" ") }) }, text);
  };
  fill(
    element,
    cursor ? link("First", null, []) : null,
    trail.length ? link("Previous", trail.at(-1), trail.slice(0, -1)) : null,
    next && link("Next", next, [...trail, cursor]),
  );
}
