// Copy buttons.

import { h } from "../dom.js";

const SHOWN_MS = 2000;

/** The clipboard API is unavailable over plain HTTP and in frames, but copying the selection still works there. */
async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    return true;
  } catch {
    getSelection().selectAllChildren(element);
    return document.execCommand("copy");
  }
}

/** A button that copies the text of `element`. `what` names that text for a screen reader. */
function copyButton(element, what) {
  const said = h("span", { "aria-live": "polite" }, "Copy");
  const onclick = async () => {
    said.textContent = (await copy(element)) ? "Copied" : "Press Ctrl+C";
    setTimeout(() => (said.textContent = "Copy"), SHOWN_MS);
  };
  return h("button", { type: "button", class: "small", "aria-label": `Copy ${what}`, onclick }, said);
}

/** A short text with a copy button. */
export function copyable(text, what) {
  const code = h("code", {}, text);
  return h("div", { class: "copyable" }, code, copyButton(code, what));
}

/** A code sample with a caption and a copy button. */
export function program(text, ...about) {
  const block = h("pre", { class: "program", tabindex: 0 }, text);
  const head = h("div", { class: "copyable" }, h("p", { class: "muted" }, about), copyButton(block, "the example"));
  return h("div", { class: "stack tight" }, head, block);
}
