// API keys, for an admin.

import { call, environments, get, post, url } from "../api.js";
import { copyable, program } from "../connect/copying.js";
import { keyExample } from "../connect/examples.js";
import { firstCall, firstReset } from "../connect/first_action.js";
import { $, fill, h } from "../dom.js";
import * as format from "../format.js";
import { aside, badge, bar, empty, notice, table, when } from "../parts.js";
import { action, confirmed, every, rowButton, signOut, start } from "../shell.js";

const QUOTAS = { sessions: "Sessions", steps_per_s: "Steps a second", queued_grades: "Queued grades" };
const NEARLY_FULL = 0.8;
/** Each run that the service plays leaves a revoked key, so the number of revoked keys shown is limited. */
const MAX_REVOKED = 100;

let ownId;
let shownId;

function usage(key, name) {
  const [used, most] = [key.usage[name], key[`max_${name}`]];
  const limit = h("span", { class: "muted" }, most == null ? ", no limit" : ` of ${format.number(most)}`);
  const tone = used >= most ? "bad" : used >= NEARLY_FULL * most ? "warning" : "";
  return [format.about(used), limit, most != null && bar(most ? used / most : 1, tone)];
}

const usableKeys = async () => (await get("/v1/keys", { revoked: false })).keys;

/**
 * Describes the consequences of revoking this key. It reloads the keys, because another admin may have changed them.
 */
async function consequences(key) {
  const isLastAdmin = key.admin && !(await usableKeys()).some((each) => each.admin && each.key_id !== key.key_id);
  return [
    key.key_id === ownId && "You are signed in with it, and will be signed out.",
    isLastAdmin &&
      "It is the last admin key. Only the command “envhost keys create NAME --admin” can then make another.",
  ].filter(Boolean);
}

async function revoke(key) {
  const usual = "Whatever uses it is refused at once. Its episodes stay.";
  const question = [`Revoke the key “${key.name}”?`, ...(await consequences(key)), usual].join(" ");
  if (!(await confirmed(question, "Revoke it"))) return;
  await call("DELETE", url`/v1/keys/${key.key_id}`);
  if (key.key_id === ownId) return signOut("You revoked the key that you had signed in with.");
  if (key.key_id === shownId) $("secret").replaceChildren();
  await refresh();
}

const COLUMNS = [
  ["Name", (key) => [key.name, key.key_id === ownId && h("small", {}, " (yours)")], "wrap"],
  ["Id", (key) => h("span", { class: "mono muted" }, key.key_id)],
  ["Role", (key) => (key.admin ? "Admin" : "Agent")],
  ...Object.entries(QUOTAS).map(([name, title]) => [title, (key) => usage(key, name)]),
  ["Created", (key) => when(key.created_at)],
  ["", (key) => (key.revoked_at ? badge("revoked") : rowButton("Revoke", key.key_id, () => revoke(key))), "number"],
];

async function refresh() {
  const revoked = $("revoked").checked ? (await get("/v1/keys", { revoked: true, limit: MAX_REVOKED })).keys : [];
  const keys = [...(await usableKeys()), ...revoked.toReversed()];
  fill(
    $("keys"),
    keys.length ? table("Keys", COLUMNS, keys) : empty("No keys yet", "Give one a name above, and press Create key."),
    revoked.length === MAX_REVOKED && aside(`Of the revoked keys, these are the ${MAX_REVOKED} newest.`),
  );
}

/** Names that look alike count as duplicates. A revoked key's name can be reused. */
async function checkName(name) {
  const plain = (text) => text.normalize("NFKC").trim().replaceAll(/\s+/g, " ").toLowerCase();
  if (!/[^\s\p{Default_Ignorable_Code_Point}]/u.test(name)) throw new Error("Give the key a name.");
  const taken = (await usableKeys()).find((key) => plain(key.name) === plain(name));
  if (taken) throw new Error(`A key is already named “${taken.name}”. Choose another name, or revoke that key.`);
}

function showSecret({ key, key_id: id, name }, env) {
  const plan = env && { name: env.name, reset: firstReset(env), call: firstCall(env) };
  const inNewTab = { target: "_blank", rel: "opener" }; // The key stays in view, and the new tab is signed in.
  const others = env && h("a", { href: url`/ui/envs/${env.name}#connect`, ...inNewTab }, "Examples for other clients");
  const about = env ? [`In a shell, this takes a step in ${env.name}. `, others] : "In a shell, this tries the key.";
  shownId = id;
  $("secret").replaceChildren(
    h(
      "section",
      { class: "card stack" },
      notice("good", `Copy the key for “${name}” now.`, "It is never shown again."),
      copyable(key, "the key"),
      program(keyExample(key, plan), about),
    ),
  );
}

/** Finds an environment whose example runs without editing, if there is one. */
async function exampleEnv() {
  const hasPlaceholders = ({ placeholders }) => placeholders.length > 0;
  const isReady = (env) => env.status === "up" && ![firstReset(env), firstCall(env)].some(hasPlaceholders);
  return (await environments()).find(isReady);
}

async function create() {
  const form = $("create").elements;
  const quotas = Object.keys(QUOTAS)
    .map((name) => form[`max_${name}`])
    .filter((input) => input.value !== "");
  const limits = Object.fromEntries(quotas.map((input) => [input.name, input.valueAsNumber]));
  const name = form.title.value.trim();
  const [env] = await Promise.all([exampleEnv(), checkName(name)]);
  showSecret(await post("/v1/keys", { name, admin: form.admin.checked, ...limits }), env);
  $("create").reset();
  await refresh();
}

start(async (me) => {
  ownId = me.owner;
  $("create").onsubmit = action(create, $("create-problem"));
  $("revoked").onchange = action(refresh);
  await every(3, refresh);
});
