// Sends requests to the gateway, with the API key if there is one, and stores values that must survive a page load.

import { PREFIX, prefixed } from "./links.js";
import { inPlainWords } from "./wording.js";

/** The request timeouts. Requests that change something get longer, because they may run a slow step. */
const READ_LIMIT_S = 10;
const CHANGE_LIMIT_S = 900;
/** The timeout for searches and statistics, which the gateway itself cancels after two minutes. */
export const SLOW_READ_S = 130;

export class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** A browser may deny storage to a page in a frame. Stored values then last only until the page is left. */
function storage(name) {
  try {
    return window[name];
  } catch {
    const kept = new Map();
    return { getItem: kept.get.bind(kept), setItem: kept.set.bind(kept), removeItem: kept.delete.bind(kept) };
  }
}

/** Services behind different path prefixes share an origin, so storage keys include the prefix. */
function ownPart(kept) {
  const suffix = PREFIX && `@${PREFIX}`;
  const isOurs = (name) => name.startsWith("envhost.") && (suffix ? name.endsWith(suffix) : !name.includes("@/"));
  return {
    getItem: (name) => kept.getItem(name + suffix),
    setItem: (name, value) => kept.setItem(name + suffix, value),
    removeItem: (name) => kept.removeItem(name + suffix),
    clear: () => Object.keys(kept).filter(isOurs).forEach((name) => kept.removeItem(name)),
  };
}

export const thisTab = ownPart(storage("sessionStorage"));
export const everyTab = ownPart(storage("localStorage"));
export const KEY = "envhost.key";
export const storedKey = () => thisTab.getItem(KEY) ?? everyTab.getItem(KEY);

/** A tag for templates: url`/v1/runs/${id}` escapes the id. */
export const url = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** Builds a query string from the fields that have a value. A list becomes a repeated parameter. */
export function query(fields) {
  const pairs = Object.entries(fields).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const given = pairs.filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function call(method, path, body, { key = storedKey(), limitS } = {}) {
  limitS ??= method === "GET" ? READ_LIMIT_S : CHANGE_LIMIT_S;
  const signal = AbortSignal.timeout(limitS * 1000);
  const headers = key && document.documentElement.dataset.access === "keys" ? { Authorization: `Bearer ${key}` } : {};
  let response, text;
  try {
    response = await fetch(prefixed(path), { method, headers, body: body && JSON.stringify(body), cache: "no-store", signal });
    text = await response.text();
  } catch {
    const how = signal.aborted ? `has not answered for ${limitS} s` : "does not answer";
    throw new ApiError("unreachable", `The gateway ${how}.`);
  }
  if (response.ok) return text ? JSON.parse(text) : null;
  const error = response.headers.get("content-type")?.includes("json") ? JSON.parse(text).error : null;
  throw new ApiError(error?.code ?? "unreachable", error ? inPlainWords(error) : `The gateway answered ${response.status}.`);
}

/** `limitS` overrides the timeout, for requests that are known to be slow. */
export const get = (path, fields = {}, limitS = undefined) => call("GET", path + query(fields), undefined, { limitS });
export const post = (path, body) => call("POST", path, body);
export const environments = async () => (await get("/v1/envs")).envs;

/** For use with `catch`: turns a "not found" error, such as that of an expired session, into undefined. */
export function unlessGone(error) {
  if (error.code !== "not_found") throw error;
}
