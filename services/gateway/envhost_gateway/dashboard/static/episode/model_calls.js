// Reconstructs the model calls in an episode's traces. docs/reference/traces.md describes the stored format. A
// call keeps only its new messages and a reference to its base call, so a long episode uses no more memory than its
// traces. The full prompt is rebuilt on demand.

/** A short edit can copy a long range, so these limit a call's messages and the total text that its edits produce. */
const MAX_MESSAGES = 100_000;
const MAX_CHARACTERS = 2 ** 28;

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const sizeOf = (piece) => (Number.isInteger(piece) ? piece : Array.isArray(piece) ? piece[1] - piece[0] : 1);
export const isEdit = (piece) => piece.of !== undefined;

/** Returns a trace's calls, each with its `fresh` (new) messages. A plain trace is one call without an id. */
export function callsOf(trace) {
  if (!trace || trace.damaged) return [];
  const { messages, calls, keep, tools, policy_version } = trace;
  let taken = 0;
  return (calls ?? [{ messages: [messages.length], keep, tools, policy_version }]).map((entry) => {
    const count = sum(entry.messages.filter(Number.isInteger));
    taken += count;
    return { ...entry, fresh: messages.slice(taken - count, taken) };
  });
}

/** Whether the model produced this new message. The other new messages were part of its prompt. */
export function isReply(call, message) {
  return call.id ? message === call.fresh.at(-1) : message.role === "assistant" && message.weight !== 0;
}

/**
 * Returns the calls of each trace, from step 0 on. Each call has a `number`, a `base` call, the `pieces` that build it
 * from the base, and a `length` in messages. `isBroken` marks a call that refers to something missing from the traces.
 * A repeated call is counted once.
 */
export function linkCalls(traces) {
  const named = new Map();
  let [number, lastDirect, isAfterDamage] = [0, null, false];
  return traces.map((trace, step) => {
    const linked = [];
    isAfterDamage ||= Boolean(trace?.damaged);
    for (const call of callsOf(trace)) {
      if (named.has(call.id)) continue;
      const base = (call.id ? named.get(call.base) : lastDirect) ?? null;
      const kept = call.id ? [] : (call.keep ?? (base ? [[0, base.length]] : []));
      const pieces = [...kept, ...call.messages];
      const reach = (piece) => (Array.isArray(piece) ? piece[1] : isEdit(piece) ? piece.of + 1 : 0);
      const continuesDamage = !call.id && isAfterDamage && call.keep?.length !== 0;
      const isUnfounded = (piece) => reach(piece) > (base && !base.isBroken ? base.length : 0);
      const isBroken = continuesDamage || pieces.some(isUnfounded);
      Object.assign(call, { number: ++number, step, base, pieces, isBroken, length: sum(pieces.map(sizeOf)) });
      if (call.id) named.set(call.id, call);
      if (!call.proxied) [lastDirect, isAfterDamage] = [call, false];
      linked.push(call);
    }
    return linked;
  });
}

/** The base call's last reply as this call resent it, if it was changed, for example by removing its reasoning. */
export function echoOf(call) {
  const { base, pieces, fresh } = call;
  if (!call.id || !base || fresh.length < 2 || fresh[0].role !== "assistant") return null;
  return pieces.some((piece) => Array.isArray(piece) && piece[1] === base.length) ? null : fresh[0];
}

/** Counts the base call's messages that this call still contains, whether unchanged, edited or resent. */
export function keptBy(call) {
  const spans = call.pieces.flatMap((piece) => {
    if (Array.isArray(piece)) return [piece];
    return isEdit(piece) ? [[piece.of, piece.of + 1]] : [];
  });
  let [kept, end] = [echoOf(call) ? 1 : 0, 0];
  for (const [start, stop] of spans.sort((a, b) => a[0] - b[0])) {
    kept += Math.max(0, stop - Math.max(start, end));
    end = Math.max(end, stop);
  }
  return kept;
}

/** Returns all messages of a linked call: its prompt, then the model's reply. Throws if they cannot be rebuilt. */
export function wholeCall(call) {
  const chain = [];
  const neededBase = ({ pieces, base }) => (pieces.every(Number.isInteger) ? null : base);
  for (let each = call; each; each = neededBase(each)) chain.push(each);
  let characters = 0;
  const edited = (original, { content }) => {
    if (typeof original.content !== "string") throw new Error("This call changes a message that is not text.");
    characters += sum(content.map((part) => (Array.isArray(part) ? sizeOf(part) : part.length)));
    if (characters > MAX_CHARACTERS) throw new Error("This call is too large to show.");
    const letters = [...original.content]; // Ranges count code points.
    const text = (part) => (Array.isArray(part) ? letters.slice(...part).join("") : part);
    return { ...original, content: content.map(text).join("") };
  };
  return chain.reduceRight((before, { pieces, fresh, length }) => {
    if (length > MAX_MESSAGES) throw new Error("This call is too large to show.");
    const left = [...fresh];
    return pieces.flatMap((piece) => {
      if (Number.isInteger(piece)) return left.splice(0, piece);
      return isEdit(piece) ? [edited(before[piece.of], piece)] : before.slice(...piece);
    });
  }, []);
}
