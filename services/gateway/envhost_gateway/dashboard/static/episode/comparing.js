// Finds where two episodes first differ, and whether it is fair to compare them.

import { get, url } from "../api.js";
import * as format from "../format.js";
import { parsed } from "./messages.js";
import { STEPS_LIMIT_S } from "./step_pages.js";
import { givenFields } from "./step_parts.js";

const STEPS_AT_ONCE = 100;
const GROUP = { env: "environment", task: "task", split: "split", seed: "seed", options: "options" };

/** Whether two JSON values are equal. The order of an object's fields does not count. */
function isEqual(one, other) {
  if (one === null || typeof one !== "object" || other === null || typeof other !== "object") return one === other;
  const names = Object.keys(one);
  if (Array.isArray(one) !== Array.isArray(other) || names.length !== Object.keys(other).length) return false;
  return names.every((name) => Object.hasOwn(other, name) && isEqual(one[name], other[name]));
}

/** Lists the reasons why two episodes are not in the same group. */
export function groupDifferences(left, right) {
  const both = (field) => (field === "options" ? "" : ` (${left[field] ?? "none"} and ${right[field] ?? "none"})`);
  const differing = Object.keys(GROUP).filter((field) => !isEqual(left[field], right[field]));
  return differing.map((field) => GROUP[field] + both(field));
}

/** Fetches steps `first` to `last`, up to the number of steps that the episode had when it was loaded. */
export async function readSteps(episode, first, last) {
  if (first > episode.last_step) return [];
  const path = url`/v1/episodes/${episode.episode_id}`;
  const { steps, status, reason } = await get(path, { first, last: Math.min(last, episode.last_step) }, STEPS_LIMIT_S);
  if (status === "lost") Object.assign(episode, { status, reason }); // Damage is found only as a step is read.
  return steps;
}

/** Counts the steps, including the reset, that two episodes share because of a fork. */
function sharedByForking(left, right) {
  const sources = ({ episode_id, last_step: step, parent }) => [{ episode_id, step }, parent].filter(Boolean);
  const shared = sources(left).flatMap((one) =>
    sources(right).map((other) => (one.episode_id === other.episode_id ? Math.min(one.step, other.step) + 1 : 0)),
  );
  return Math.max(...shared);
}

/** Normalizes an action as the environment does: drops empty fields, and parses a tool's arguments if they are JSON. */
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
 * Finds the first step at which the episodes differ, and the `parts` that differ there. If `parts` is empty, at least
 * one episode ended before that step. `onProgress` is called after each page of identical steps.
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
