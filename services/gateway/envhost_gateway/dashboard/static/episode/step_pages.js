// Loads an episode one page of steps at a time, so that the browser never holds all of a long episode.

import { get, url } from "../api.js";

export const PAGE_STEPS = 50;
/** Pass this as `first` to load an episode without its steps. */
export const NO_STEPS = Number.MAX_SAFE_INTEGER;
/** The timeout for requests that read hundreds of steps. */
export const STEPS_LIMIT_S = 60;

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export class StepPages {
  episode = null;
  /** The number of the page's first step. */
  first = 0;
  /** A live episode's pending trace, which has no step yet, shaped like a step. It is set only on the last page. */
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

  /** Reloads the episode, and the missing steps of the page that contains this step. Loads run one at a time. */
  load(number) {
    const read = () => this.#read(number - (number % PAGE_STEPS));
    this.#loading = this.#loading.then(read, read);
    return this.#loading;
  }

  async #read(start) {
    const [lowest, last, before] = [Math.max(0, start - 1), start + PAGE_STEPS - 1, this.episode];
    let first = lowest;
    // The last step is always reloaded, because a final trace may be added to it.
    while (this.#steps.has(first) && first !== before.last_step) first++;
    let episode = await get(this.path, first > last ? { first: NO_STEPS } : { first, last });
    // An agent's key can read recorded calls only after the episode has ended.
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

  /**
   * The gateway reads every step to compute the total, so the total is updated locally when the new steps are loaded.
   */
  async #totalReward({ steps, last_step: last }) {
    const { last_step: counted, reward } = this.episode ?? {};
    const added = steps.filter(({ step }) => step > counted);
    if (added.length === last - counted) return added.reduce((total, step) => total + step.reward, reward);
    return (await get(this.path, { first: NO_STEPS, rewards: true }, STEPS_LIMIT_S)).reward;
  }
}
