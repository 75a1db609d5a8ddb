// The form that starts an episode: its task, split, seed and options. They are saved in the URL and in the tab.

import { query } from "../api.js";
import { $, fill, h, offer, say } from "../dom.js";
import * as format from "../format.js";
import { HERE, parameters, showLink } from "../links.js";
import { SchemaForm } from "../schema_form.js";

const IN_THE_LINK = ["task", "split", "seed"];
const USUAL = { task: "", split: "train", seed: "" };

export class SetupForm {
  #controls = $("reset").elements;

  constructor(env, memory) {
    this.env = env;
    this.memory = memory;
    this.options = new SchemaForm($("option-fields"), env.schemas.options);
    $("options").hidden = !this.options.fields.length;
    this.#controls.task.parentElement.hidden = !env.tasks.length;
    offer(this.#controls.task, [["", "The environment's default"], ...env.tasks.map(({ id }) => [id, id])]);
    const kept = memory.recall("setup");
    const isLinked = IN_THE_LINK.some((name) => name in parameters);
    this.options.texts = kept?.options ?? {};
    $("options").open = Boolean(kept?.isOpen);
    this.#choose(isLinked ? parameters : (kept ?? {}));
    $("reset").oninput = () => {
      say($("setup-problem"), null);
      this.#changed();
    };
    $("options").ontoggle = () => this.#changed();
    $("options").addEventListener("invalid", () => ($("options").open = true), true);
  }

  /** The fields of a reset. */
  read() {
    const { task, split, seed } = this.#controls;
    const choice = { task: task.value || null, split: split.value };
    return { ...choice, seed: seed.value === "" ? null : seed.valueAsNumber, options: this.options.read() };
  }

  /** Fills in the form to match an episode that was started elsewhere. */
  takeFrom({ task, split, options }) {
    this.options.write(options ?? {});
    this.#choose({ task, split });
  }

  #choose(wanted) {
    const unknown = [];
    for (const name of IN_THE_LINK) {
      const [control, text] = [this.#controls[name], wanted[name] || USUAL[name]];
      control.value = text;
      if (control.value === text && control.validity.valid) continue;
      control.value = USUAL[name];
      unknown.push(`${this.env.name} has no ${name} “${text}”, so that was not chosen.`);
    }
    say($("setup-problem"), unknown.join(" "));
    this.#changed();
  }

  #changed() {
    const choice = Object.fromEntries(IN_THE_LINK.map((name) => [name, this.#controls[name].value]));
    const { texts } = this.options;
    const given = Object.keys(texts).filter((name) => texts[name].trim());
    const task = this.env.tasks.find(({ id }) => id === choice.task);
    this.memory.keep("setup", { ...choice, options: texts, isOpen: $("options").open });
    showLink(HERE + query({ ...choice, split: choice.split === USUAL.split ? null : choice.split }));
    this.env.tasks.forEach((each, index) => (this.#controls.task.options[index + 1].text = taskName(each, texts)));
    fill($("task-about"), Boolean(task?.description) && [h("strong", {}, "This task: "), task.description]);
    fill($("options-given"), given.length > 0 && `: ${given.map((name) => gist(name, texts[name])).join(", ")}`);
  }
}

/** An option named `difficulty` overrides the task's own. */
export const taskName = ({ id, name, difficulty }, options) =>
  [name || id, options?.difficulty || difficulty].filter(Boolean).join(" · ");

const gist = (name, text) => (/^.{1,24}$/.test(text) ? `${format.words(name)} ${text}` : format.words(name));
