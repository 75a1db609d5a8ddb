// Finds where two episodes first differ, and whether it is fair to compare them.

import { get, url } from "../api.js";
import * as format from "../format.js";
import { parsed } from "./messages.js";
import { STEPS_LIMIT_S } from "./step_pages.js";
import { givenFields } from "./step_parts.js";

const STEPS_AT_ONCE = 100;
const GROUP = { env: "environment", task: "task", split: "split", seed: "seed", options: "options" };

/** Whether two JSON values are equal. The order of an object's fields does not count. */
export function isEqual(one, other) {
  if (one === null || typeof one !== "object" || other === null || typeof other !== "object") return one === other;
  const names = Object.keys(one);
  if (Array.isArray(one) !== Array.isArray(other) || names.length !== Object.keys(other).length) return false;
  return names.every((name) => Object.hasOwn(other, name) && isEqual(one[name], other[name]));
}

/** What keeps two episodes from being of one group, each as a few words. */
export function groupDifferences(left, right) {
  const both = (field) => (field === "options" ? "" : ` (${left[field] ?? "none"} and ${right[field] ?? "none"})`);
  const differing = Object.keys(GROUP).filter((field) => !isEqual(left[field], right[field]));
  return differing.map((field) => GROUP[field] + both(field));
}

/** Steps `first` to `last`, of those that the episode had when it was read. */
export async function readSteps(episode, first, last) {
  if (first > episode.last_step) return [];
  const path = url`/v1/episodes/${episode.episode_id}`;
  const { steps, status, reason } = await get(path, { first, last: Math.min(last, episode.last_step) }, STEPS_LIMIT_S);
  if (status === "lost") Object.assign(episode, { status, reason }); // Damage is found only as a step is read.
  return steps;
}

/** How many steps, with the reset, two episodes share because one is a fork of the other, or both of a third. */
function sharedByForking(left, right) {
  const sources = ({ episode_id, last_step: step, parent }) => [{ episode_id, step }, parent].filter(Boolean);
  const shared = sources(left).flatMap((one) =>
    sources(right).map((other) => (one.episode_id === other.episode_id ? Math.min(one.step, other.step) + 1 : 0)),
  );
  return Math.max(...shared);
}

/** An action as the environment takes it: an empty field is left out, and a tool's arguments may be JSON text. */
export function meaningOf(action) {
  const given = givenFields(action);
  return "tool" in given && "arguments" in given ? { ...given, arguments: parsed(given.arguments) } : given;
}

/** The parts in which two steps differ, of "action", "observation", "reward" and "metadata". */
export function differingParts(left, right) {
  const outcomes = ["observation", "reward", "metadata"].filter((part) => !isEqual(left[part], right[part]));
  return isEqual(meaningOf(left.action), meaningOf(right.action)) ? outcomes : ["action", ...outcomes];
}

/**
 * The first step that is not the same in both, and the `parts` that differ there. With no parts, one of the episodes
 * has no such step, or neither has. `onProgress` is told of each page that was the same.
 */
export async function firstDifference(left, right, onProgress) {
  const end = Math.min(left.last_step, right.last_step) + 1;
  for (let first = sharedByForking(left, right); first < end; first += STEPS_AT_ONCE) {
    const last = Math.min(first + STEPS_AT_ONCE, end) - 1;
    const [ones, others] = await Promise.all([left, right].map((episode) => readSteps(episode, first, last)));
    for (const [index, step] of ones.entries()) {
      const parts = differingParts(step, others[index]);
      if (parts.length) return { step: step.step, parts };
    }
    onProgress(`Looking for the first difference. The first ${format.count(last, "step")} are the same…`);
  }
  return { step: end, parts: [] };
}
