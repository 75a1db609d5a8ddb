// Numbers, times and values as short text. What is missing is a dash, never a zero.

export const DASH = "–";

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export function number(value) {
  if (value == null) return DASH;
  return value && Math.abs(value) < 0.001 ? value.toExponential(1) : plain.format(value || 0);
}

export const about = (value) => (value == null ? DASH : (Math.abs(value) >= 100 ? whole : rough).format(value));
export const percent = (share) => (share == null ? DASH : `${rough.format(100 * share)}%`);
export const signed = (value) => (value > 0 ? "+" : "") + number(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds == null) return DASH;
  if (seconds < 1) return `${about(seconds * 1000)} ms`;
  if (seconds < 60) return `${about(seconds)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
}

export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");
export const moment = (time) =>
  new Date(time * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
export const bytes = (size) => (size < 2 ** 30 ? `${about(size / 2 ** 20)} MiB` : `${about(size / 2 ** 30)} GiB`);

/** The start of a text that may be long. */
export const shortened = (text, most = 160) =>
  [...text].length > most ? `${[...text].slice(0, most).join("")}…` : text;

/** `bugs_found` as "Bugs found". */
export const words = (name) => name.replaceAll(/[_.]/g, " ").replace(/^./, (first) => first.toUpperCase());

/** Any JSON value, on one line. */
export function value(item) {
  if (item == null) return DASH;
  if (typeof item === "number") return number(item);
  if (typeof item === "boolean") return item ? "yes" : "no";
  if (Array.isArray(item)) return item.map(member).join(", ") || DASH;
  return typeof item === "string" ? item : JSON.stringify(item);
}

/** A list inside a list keeps its brackets, so that pairs and rows stay apart. */
const member = (item) => (Array.isArray(item) ? `[${item.map(member).join(", ")}]` : value(item));

/** A reason, with a capital and a full stop. */
export const sentence = (text) => text.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/(?<![.!?])$/, ".");
