// Stores a tab's playground state for one environment: its session, and what the user typed.

import { thisTab } from "../api.js";
import { $ } from "../dom.js";
import { sessionSlot } from "../episodes.js";
import { TAB_ID } from "../tab.js";

export class Memory {
  #unkept = new Set();

  constructor(env) {
    this.env = env;
  }

  recall(part) {
    return JSON.parse(thisTab.getItem(this.#slot(part)) ?? "null");
  }

  /**
   * Browsers limit a tab's storage to about 5 MB. A larger draft stays in its form, with a note that it is not saved.
   */
  keep(part, value) {
    try {
      thisTab.setItem(this.#slot(part), JSON.stringify(value));
      this.#unkept.delete(part);
    } catch {
      thisTab.removeItem(this.#slot(part));
      this.#unkept.add(part);
    }
    $("unkept").hidden = !this.#unkept.size;
  }

  /** The stored session, set by this page or an episode's page. `isNew` is true until a playground has played it. */
  get session() {
    const id = thisTab.getItem(sessionSlot(this.env));
    const player = this.recall("player");
    const isNew = player?.session !== id;
    return id && { id, isNew, isOfAnotherTab: !isNew && player.tab !== TAB_ID };
  }

  /** Describes what closing a session with this last result would lose, or returns null if nothing. */
  workIn({ episode_id: episode, step, done }) {
    if (done) return null;
    if (step) return `is at step ${step}`;
    return this.recall("edited") === episode ? "has changes in its editor" : null;
  }

  claim(id) {
    thisTab.setItem(sessionSlot(this.env), id);
    this.keep("player", { session: id, tab: TAB_ID });
  }

  forgetSession() {
    thisTab.removeItem(sessionSlot(this.env));
  }

  #slot(part) {
    return `envhost.${part}.${this.env}`;
  }
}
