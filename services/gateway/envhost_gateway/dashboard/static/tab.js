// This tab's identity. A duplicated tab begins with a copy of its original's storage, and must not pass for it.

import { thisTab } from "./api.js";

const ID = "envhost.tab";
const IN_USE = "envhost.tab-in-use";

// A page takes the mark away as it is left. A page that finds one was therefore copied from a page that is still open.
const isCopy = thisTab.getItem(IN_USE) && !document.wasDiscarded;

export const TAB_ID = (!isCopy && thisTab.getItem(ID)) || crypto.getRandomValues(new Uint32Array(2)).join("-");

thisTab.setItem(ID, TAB_ID);
thisTab.setItem(IN_USE, "yes");
addEventListener("pageshow", () => thisTab.setItem(IN_USE, "yes"));
addEventListener("pagehide", () => thisTab.removeItem(IN_USE));
