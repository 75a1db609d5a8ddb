// Behaviour that all pages share: signing in, refreshing periodically and reporting errors.

import { KEY, call, everyTab, get, storedKey, thisTab } from "./api.js";
import { $, h, say } from "./dom.js";
import { empty } from "./parts.js";
import "./tab.js";

const RETRY_S = 3;
const SIGNED_OUT = "envhost.signed-out";
const FINAL = { forbidden: "This page is not open to you", not_found: "Not found", invalid: "This link is not valid" };

/** Runs a page's function once the visitor is identified, and passes it the response of /v1/me. */
export async function start(page) {
  $("toast-close").onclick = () => ($("toast").hidden = true);
  try {
    const me =
      document.documentElement.dataset.access === "keys" && !storedKey() ? await signIn() : await get("/v1/me");
    introduce(me);
    $("page").hidden = false;
    await page(me);
  } catch (error) {
    giveUp(error);
  }
  document.documentElement.dataset.ready = "true";
}

function signIn() {
  const form = $("sign-in");
  form.hidden = false;
  form.elements.key.focus();
  say($("sign-in-problem"), thisTab.getItem(SIGNED_OUT));
  thisTab.removeItem(SIGNED_OUT);
  return new Promise((resolve) => {
    const submit = async () => {
      const key = form.elements.key.value.trim();
      const me = await call("GET", "/v1/me", undefined, { key });
      (form.elements.remember.checked ? everyTab : thisTab).setItem(KEY, key);
      form.remove();
      resolve(me);
    };
    form.onsubmit = action(submit, $("sign-in-problem"));
  });
}

export function signOut(reason) {
  thisTab.clear();
  if (reason) thisTab.setItem(SIGNED_OUT, reason);
  everyTab.removeItem(KEY);
  location.reload();
}

let isAdmin = false;

function introduce(me) {
  isAdmin = me.admin;
  const role = me.admin ? "Admin" : "Agent";
  $("who").textContent = { local: "Local mode", public: "Public demo", keys: `${role}: ${me.name}` }[me.access];
  if (me.access !== "keys") return;
  $("nav-keys").hidden = !me.admin;
  $("sign-out").hidden = false;
  $("sign-out").onclick = () => signOut();
}

let hasGivenUp = false;

function giveUp(error) {
  if (hasGivenUp) return;
  hasGivenUp = true;
  if (error.code === "unauthenticated") return signOut("The key that you signed in with no longer works.");
  if (!error.code) console.error(error);
  const way = FINAL[error.code] ? h("a", { href: "/" }, "Go to the start") : h("a", { href: "" }, "Try again");
  const message = empty(FINAL[error.code] ?? "This page cannot be shown", error.message, h("br"), way);
  $("page").replaceChildren(h("div", { class: "card" }, message));
  $("page").hidden = false;
}

export const isOutage = (error) => ["unreachable", "unavailable"].includes(error.code);

/** The error of each `refresh` that failed when it was last called. */
const outages = new Map();

/**
 * Calls `refresh` now, and repeatedly while the tab is visible. `seconds` is the interval, or a function that returns
 * the next one. During an outage the page keeps its content, and shows a warning until every `refresh` has succeeded
 * again. So every call of `refresh` must make a request to the gateway.
 */
export async function every(seconds, refresh) {
  const turn = async () => {
    try {
      await refresh();
      outages.delete(turn);
    } catch (error) {
      if (!isOutage(error)) return giveUp(error);
      outages.set(turn, error);
    }
    const [outage] = outages.values();
    say($("outage"), outage && `What you see may be out of date. ${outage.message}`);
    const pause = typeof seconds === "function" ? seconds() : seconds;
    if (!hasGivenUp) setTimeout(whenVisible, 1000 * (outages.has(turn) ? Math.min(pause, RETRY_S) : pause));
  };
  const whenVisible = () =>
    document.hidden ? document.addEventListener("visibilitychange", turn, { once: true }) : turn();
  await turn();
}

/** A handler for a click or a submit. It runs once at a time, and shows its failure in `report` or else a toast. */
export function action(work, report = null) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const button = event.submitter ?? event.currentTarget;
    isBusy = true;
    $("toast").hidden = true;
    button.setAttribute("aria-busy", "true");
    if (report) say(report, null);
    try {
      await work(event);
    } catch (error) {
      const place = report ?? $("toast-text");
      say(place, error.message);
      if (isAdmin && error.code === "environment_failed")
        place.append(" ", h("a", { href: "/#failures" }, "See the traceback"));
      $("toast").hidden = Boolean(report);
    } finally {
      isBusy = false;
      button.removeAttribute("aria-busy");
    }
  };
}

/** A small button in a row. `key` tells it from those of other rows. */
export const rowButton = (text, key, work) =>
  h("button", { class: "small", "data-key": key, onclick: action(work) }, text);

/** Whether the visitor confirms something that cannot be undone. */
export function confirmed(question, yes) {
  const dialog = $("confirm");
  $("confirm-question").textContent = question;
  $("confirm-yes").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
