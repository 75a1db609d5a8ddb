// Gives this tab a unique id. A duplicated tab starts with a copy of the original's storage, but needs its own id.

import { thisTab } from "./api.js";

const ID = "envhost.tab";
const IN_USE = "envhost.tab-in-use";

// A page removes this marker when it is left. If a page finds the marker, it was copied from a tab that is still open.
const isCopy = thisTab.getItem(IN_USE) && !document.wasDiscarded;

export const TAB_ID = (!isCopy && thisTab.getItem(ID)) || crypto.getRandomValues(new Uint32Array(2)).join("-");

thisTab.setItem(ID, TAB_ID);
thisTab.setItem(IN_USE, "yes");
addEventListener("pageshow", () => thisTab.setItem(IN_USE, "yes"));
addEventListener("pagehide", () => thisTab.removeItem(IN_USE));
