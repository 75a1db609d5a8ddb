// Builds elements. Every string becomes a text node or an attribute's value: no script here parses markup.

import { prefixed } from "./links.js";

export const $ = (id) => document.getElementById(id);

const nodes = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value && ["href", "src"].includes(name)) element.setAttribute(name, prefixed(value));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** `h("a", { href, onclick }, "text", child)`. Children that are null or false are left out. Links get the prefix. */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const lastFilling = new WeakMap();
const FOCUSABLE = "a, button, input, summary, [tabindex]";
const identity = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.tagName;

/** Replaces an element's children, unless they are unchanged. The focus and scroll position are preserved. */
export function fill(element, ...children) {
  const fresh = h("div", {}, children);
  if (lastFilling.get(element)?.isEqualNode(fresh)) return;
  lastFilling.set(element, fresh.cloneNode(true));
  const focused = element.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = element.querySelector(".scroll")?.scrollLeft;
  element.replaceChildren(...fresh.childNodes);
  if (scrolled) element.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (focused) {
    [...element.querySelectorAll(FOCUSABLE)].find((each) => identity(each) === focused)?.focus({ preventScroll: true });
  }
}

/** Show a message in an element, or hide the element if there is none. */
export function say(element, message) {
  element.hidden = !message;
  element.textContent = message ?? "";
}

/** Sets the options of a `select` from [value, text] pairs. */
export function offer(select, pairs, chosen = null) {
  select.replaceChildren(...pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

const loading = new Map();

/** Load one of the libraries, once. */
export function library(name) {
  const load = (onload, fail) => {
    const onerror = () => fail(new Error(`The gateway did not send ${name}. Reload the page.`));
    document.head.append(h("script", { src: `/ui/static/lib/${name}`, onload, onerror }));
  };
  if (!loading.has(name)) loading.set(name, new Promise(load));
  return loading.get(name);
}
