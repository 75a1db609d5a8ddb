// The names of the keys that own episodes and runs.

import { get } from "./api.js";

const names = new Map();

/** Only an admin may list the keys. If that fails, owners are shown by their ids. */
export async function loadOwners(me) {
  const { keys } = me.admin ? await get("/v1/keys").catch(() => ({ keys: [] })) : { keys: [] };
  for (const key of keys) names.set(key.key_id, key.name);
}

export const ownerName = (id) => names.get(id) ?? id;
