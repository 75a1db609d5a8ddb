// The editor widget: a textarea with transparent text, laid over a coloured copy of the same text.
// The browser provides selection, undo and search. Tab moves the focus, as it does everywhere else on the page.

import { h } from "../dom.js";
import { highlighter } from "./highlight.js";

/** Safari marks the Enter that confirms an input method's text only with this code, and not with `isComposing`. */
const IME_KEY_CODE = 229;
/** This allows an undo after indenting 500 lines of 500, or 50 lines of 5,000. */
const MAX_LINES_LAID_OUT = 250_000;
const INDENT = "  ";
const INDENTERS = {
  "]": (line) => line && INDENT + line,
  "[": (line) => line.replace(/^(\t| {1,2})/, ""),
};

export class Editor {
  #area;
  #numbers = h("div", { class: "editor-numbers", inert: true });
  #copy = h("div", { class: "editor-copy", inert: true });
  #lines = [];
  #highlight;
  #untouched;
  #frame;

  /** `onEdit` is called with the text after each change, and `onFrame` is called once before the next frame. */
  constructor({ title, field, text, language }, editable, { onEdit, onFrame } = {}) {
    this.start = text;
    this.#highlight = highlighter(language);
    this.#area = h("textarea", {
      "aria-label": title || field,
      readonly: !editable,
      wrap: "off",
      spellcheck: "false",
      autocapitalize: "off",
      autocorrect: "off",
      onkeydown: editable && ((event) => this.#onKey(event)),
      oninput: () => {
        this.#draw();
        if (document.activeElement === this.#area) this.#showCaretLine();
        cancelAnimationFrame(this.#frame);
        if (onFrame) this.#frame = requestAnimationFrame(onFrame);
        onEdit?.(this.value);
      },
    });
    this.#area.value = text;
    this.#area.setSelectionRange(0, 0);
    this.#untouched = this.#area.value;
    this.#draw();
    const layers = h("div", { class: "editor-layers" }, this.#copy, this.#area);
    this.element = h("div", { class: "editor" }, h("div", {}, this.#numbers, layers));
  }

  /** A textarea converts line endings to `\n`. Edited text gets the original's first one, and other text is unchanged. */
  get value() {
    const text = this.#area.value;
    return text === this.#untouched ? this.start : text.replaceAll("\n", /\r?\n/.exec(this.start)?.[0] ?? "\n");
  }

  setText(text) {
    if (text === this.value) return;
    this.#area.value = text;
    this.#area.setSelectionRange(0, 0);
    this.#area.dispatchEvent(new Event("input"));
  }

  destroy() {
    cancelAnimationFrame(this.#frame);
  }

  /** Redraw only the lines between the first and the last change, so that typing in a long file stays quick. */
  #draw() {
    const [before, after] = [this.#lines, this.#area.value.split("\n")];
    const most = Math.min(before.length, after.length);
    let [head, tail] = [0, 0];
    while (head < most && before[head] === after[head]) head++;
    while (head + tail < most && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
    const changed = new Range();
    changed.setStart(this.#copy, head);
    changed.setEnd(this.#copy, before.length - tail);
    changed.deleteContents();
    const rows = new DocumentFragment();
    for (const line of after.slice(head, after.length - tail)) rows.append(h("div", {}, this.#highlight(line)));
    changed.insertNode(rows);
    if (after.length !== before.length) this.#numbers.textContent = after.map((_, index) => index + 1).join("\n");
    this.#lines = after;
  }

  /** The browser cannot scroll to a new line until the copy, which sets the editor's size, contains that line. */
  #showCaretLine() {
    const line = this.#area.value.slice(0, this.#area.selectionEnd).split("\n").length - 1;
    this.#copy.children[line].scrollIntoView({ block: "nearest" });
  }

  /** Enter keeps the line's indentation. Ctrl+] and Ctrl+[ indent and outdent the selected lines. */
  #onKey(event) {
    if (event.isComposing || event.keyCode === IME_KEY_CODE || event.altKey) return;
    const isShortcut = event.ctrlKey || event.metaKey;
    const { value: text, selectionStart: from, selectionEnd: to } = this.#area;
    const lineStart = text.slice(0, from).lastIndexOf("\n") + 1;
    if (event.key === "Enter" && !isShortcut) {
      event.preventDefault();
      const indentation = /^[ \t]*/.exec(text.slice(lineStart, from))[0];
      this.#replace(from, to, `\n${indentation}`);
      this.element.scrollLeft = 0;
    } else if (isShortcut && Object.hasOwn(INDENTERS, event.key)) {
      event.preventDefault();
      const lineEnd = `${text}\n`.indexOf("\n", Math.max(from, to - 1));
      const lines = text.slice(lineStart, lineEnd).split("\n").map(INDENTERS[event.key]).join("\n");
      const growth = lines.length - (lineEnd - lineStart);
      if (!growth) return;
      this.#replace(lineStart, lineEnd, lines);
      const caret = Math.max(lineStart, to + growth);
      this.#area.setSelectionRange(from === to ? caret : lineStart, caret);
    }
  }

  /**
   * `execCommand` is the only way to edit a textarea that keeps its undo history. Chrome lays out the whole text again
   * for each line that it inserts, which can take minutes. A large replacement therefore gives up the undo history.
   */
  #replace(from, to, text) {
    this.#area.setSelectionRange(from, to);
    if ((text.split("\n").length - 1) * this.#lines.length <= MAX_LINES_LAID_OUT) {
      document.execCommand("insertText", false, text);
    } else {
      this.#area.setRangeText(text, from, to, "end");
      this.#area.dispatchEvent(new Event("input"));
    }
  }
}
