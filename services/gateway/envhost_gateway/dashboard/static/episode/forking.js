// Forks an episode into the playground. Like a reset, the fork replaces this tab's playground session.

import { call, get, post, thisTab, unlessGone, url } from "../api.js";
import { PLAYGROUND_LABELS, sessionSlot } from "../episodes.js";
import { goTo } from "../links.js";
import { Memory } from "../playground/memory.js";
import { confirmed } from "../shell.js";

const sessionPath = (id) => url`/v1/sessions/${id}`;

/** The fork takes none of its parent's labels, so that it does not count in the parent's run. */
export async function forkIntoPlayground({ env, episode_id: parent }, step) {
  const memory = new Memory(env);
  const { session } = memory;
  const held = session && !session.isOfAnotherTab && (await get(sessionPath(session.id)).catch(unlessGone));
  const work = held && memory.workIn(held);
  const question = `This tab's playground has an episode that ${work} and has not ended. Discard it and play the fork?`;
  if (work && !(await confirmed(question, "Discard it"))) return;
  const request = { step, labels: PLAYGROUND_LABELS, inherit_labels: false };
  const { sessions } = await post(url`/v1/episodes/${parent}/fork`, request);
  thisTab.setItem(sessionSlot(env), sessions[0].session_id);
  if (held) await call("DELETE", sessionPath(held.session_id));
  goTo(url`/ui/playground/${env}`);
}
