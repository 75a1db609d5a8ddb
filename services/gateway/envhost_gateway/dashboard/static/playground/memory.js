// What a tab remembers of one environment's playground: its session, and what was typed.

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

  /** A browser gives a tab about 5 MB. What does not fit stays in its form, and the page says that it is not kept. */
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

  /** The session that an episode's page or this one has left here. It `isNew` until a playground has played it. */
  get session() {
    const id = thisTab.getItem(sessionSlot(this.env));
    const player = this.recall("player");
    const isNew = player?.session !== id;
    return id && { id, isNew, isOfAnotherTab: !isNew && player.tab !== TAB_ID };
  }

  /** What would be lost with a session whose last result is this, in a few words. It is null if nothing would. */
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
