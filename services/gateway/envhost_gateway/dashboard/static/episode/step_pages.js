// An episode and one page of its steps, which is all that the browser holds of a long one.

import { get, url } from "../api.js";

export const PAGE_STEPS = 50;
/** As `first`, this reads an episode without any step. */
export const NO_STEPS = Number.MAX_SAFE_INTEGER;
/** How long the gateway may take over what reads hundreds of steps. */
export const STEPS_LIMIT_S = 60;

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export class StepPages {
  episode = null;
  /** The number of the page's first step. */
  first = 0;
  /** The trace that waits for a live episode's next step, in the form of a step, while the last page is loaded. */
  waiting = null;
  /** The page's steps and the one before them. A step that has not changed stays the same object. */
  #steps = new Map();
  #loading = Promise.resolve();

  constructor(episodeId) {
    this.path = url`/v1/episodes/${episodeId}`;
  }

  step(number) {
    return this.#steps.get(number);
  }

  get listed() {
    return Array.from({ length: PAGE_STEPS }, (_, index) => this.step(this.first + index)).filter(Boolean);
  }

  holds(number) {
    return this.#steps.has(number) && number >= this.first;
  }

  /** Read the episode again, with what is missing of the page that holds this step. Reads take their turns. */
  load(number) {
    const read = () => this.#read(number - (number % PAGE_STEPS));
    this.#loading = this.#loading.then(read, read);
    return this.#loading;
  }

  async #read(start) {
    const [lowest, last, before] = [Math.max(0, start - 1), start + PAGE_STEPS - 1, this.episode];
    let first = lowest;
    // The last step is read each time, since a trace that no step follows may join it.
    while (this.#steps.has(first) && first !== before.last_step) first++;
    let episode = await get(this.path, first > last ? { first: NO_STEPS } : { first, last });
    // An agent sees its recorded calls once its episode has ended.
    if (before?.status === "live" && episode.status !== "live") episode = await get(this.path, { first: lowest, last });
    const hasMoved = episode.last_step !== before?.last_step;
    episode.reward = hasMoved ? await this.#totalReward(episode) : before.reward;
    for (const number of this.#steps.keys()) if (number < lowest || number > last) this.#steps.delete(number);
    for (const step of episode.steps) if (!isSame(step, this.step(step.step))) this.#steps.set(step.step, step);
    const isLastPage = episode.last_step >= start && episode.last_step <= last;
    const trace = isLastPage && episode.next_trace;
    const waiting = trace ? { step: episode.last_step + 1, trace, isWaiting: true } : null;
    if (!isSame(waiting, this.waiting)) this.waiting = waiting;
    [this.episode, this.first] = [episode, start];
  }

  /** The gateway reads every step for the total, so it is not asked while the new steps are at hand. */
  async #totalReward({ steps, last_step: last }) {
    const { last_step: counted, reward } = this.episode ?? {};
    const added = steps.filter(({ step }) => step > counted);
    if (added.length === last - counted) return added.reduce((total, step) => total + step.reward, reward);
    return (await get(this.path, { first: NO_STEPS, rewards: true }, STEPS_LIMIT_S)).reward;
  }
}
