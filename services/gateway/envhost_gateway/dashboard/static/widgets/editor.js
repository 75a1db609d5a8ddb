// The editor widget, which is Ace. Tab moves the focus on, as it does everywhere else on the page.

import { h, library } from "../dom.js";
import { prefixed } from "../links.js";

const LANGUAGES = new Set(
  "c_cpp css dockerfile golang html ini java javascript json markdown nginx python rust sh sql toml typescript xml yaml".split(
    " ",
  ),
);

export class Editor {
  static async load() {
    await library("ace/ace.js");
    ace.config.set("basePath", prefixed("/ui/static/lib/ace"));
  }

  /** `onEdit` gets the text at each change, and `onFrame` is called once before the next frame. */
  constructor({ title, field, text, language }, editable, { onEdit, onFrame } = {}) {
    this.start = text;
    this.element = h("div");
    this.ace = ace.edit(this.element, {
      useWorker: false,
      readOnly: !editable,
      minLines: 4,
      maxLines: 24,
      tabSize: 2,
      showPrintMargin: false,
      showFoldWidgets: false,
      behavioursEnabled: false,
    });
    this.ace.session.setValue(text);
    this.untouched = this.ace.getValue();
    if (LANGUAGES.has(language)) this.ace.session.setMode(`ace/mode/${language}`);
    this.ace.commands.removeCommands(["indent", "outdent", "showSettingsMenu"]);
    this.ace.textInput.getElement().setAttribute("aria-label", title || field);
    this.ace.on("change", () => {
      cancelAnimationFrame(this.frame);
      if (onFrame) this.frame = requestAnimationFrame(onFrame);
      onEdit?.(this.value);
    });
  }

  /** Ace gives a text one kind of line ending, so one that nobody changed is sent as it came. */
  get value() {
    const text = this.ace.getValue();
    return text === this.untouched ? this.start : text;
  }

  setText(text) {
    if (text !== this.value) this.ace.setValue(text, -1);
  }

  destroy() {
    this.ace.destroy();
  }
}
