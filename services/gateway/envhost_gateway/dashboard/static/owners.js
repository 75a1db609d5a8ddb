// Looks up the names of the keys that own episodes and runs. An admin sees all names, and another key only its own.

import { get } from "./api.js";

const RELOAD_AFTER_MS = 5000;

let names = new Map();
let isAdmin = false;
let loadedAt = 0;
const lookedFor = new Set(["local", "public"]);

/** Keys that share a name, such as a revoked one and its successor, are told apart by their ids. */
function distinct(pairs) {
  const uses = new Map();
  for (const [, name] of pairs) uses.set(name, (uses.get(name) ?? 0) + 1);
  return new Map(pairs.map(([id, name]) => [id, uses.get(name) > 1 || !name.trim() ? `${name} (${id})` : name]));
}

/** If this fails, owners are shown by their ids. */
async function loadAll() {
  loadedAt = Date.now();
  const listed = await get("/v1/keys/names").catch(() => null);
  if (listed) names = distinct(Object.entries(listed.names));
}

export async function loadOwners(me) {
  isAdmin = me.admin;
  if (me.name) names.set(me.owner, me.name);
  if (isAdmin) await loadAll();
}

/** A key created after the page loaded, such as a new run's, gets its name at the next refresh. */
export function ownerName(id) {
  if (isAdmin && !names.has(id) && !lookedFor.has(id) && Date.now() > loadedAt + RELOAD_AFTER_MS) {
    lookedFor.add(id);
    loadAll();
  }
  return names.get(id) ?? id;
}

/** The ids of all possible owners that the caller is allowed to see. */
export const knownOwners = () => [...names.keys()];
