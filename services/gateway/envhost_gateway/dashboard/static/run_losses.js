// Shows a run's unfinished episodes: how many there are, why, and what to do about them.

import { h } from "./dom.js";
import * as format from "./format.js";
import { card, episodeLink, notice, table, withCode } from "./parts.js";
import { canResume, episodesPath, figuresOf, isEvaluation, lossesOf, playedOf, statusOf } from "./runs.js";

const ENDINGS = ["failed", "crashed", "forfeited"];
const SAME_COMMAND = "run the same command again, with `--out` naming the folder that it wrote to.";

/** Returns an evaluation's totals. While it is running, they are summed from its points. */
export function totalsOf(run) {
  if (run.kind !== "eval" || run.summary.episodes != null || !run.points.size) return figuresOf(run);
  const sum = (name) => [...run.points.values()].reduce((total, values) => total + (values[name] ?? 0), 0);
  const tokens = { prompt: sum("prompt_tokens"), completion: sum("completion_tokens") };
  const counts = Object.fromEntries([...ENDINGS, "mistakes"].map((name) => [name, sum(name)]));
  return { episodes: run.points.size - sum("under_way"), ...counts, tokens, ...figuresOf(run) };
}

function howToResume(run, job, totals) {
  if (!isEvaluation(run) || !(totals.failed > 0)) return null;
  if (job) return canResume(run, job) && " Once the cause is mended, Resume plays the failed ones again.";
  return run.status !== "running" && withCode(` To play the failed ones again, ${SAME_COMMAND}`);
}

function lossNotice(run, job, name, totals) {
  const lost = lossesOf(totals);
  if (!lost) return null;
  const scored = playedOf(totals) - (totals.crashed ?? 0);
  return notice(
    statusOf(run, job) === "degraded" ? "bad" : "warning",
    `${name} lost episodes: of ${format.value(totals.episodes)}, ${lost}.`,
    scored > 0 ? `The mean score rests on the other ${format.number(scored)}.` : "There is no mean score.",
    howToResume(run, job, totals),
  );
}

function forfeitNotice(run, name, { mistakes, forfeited }) {
  if (!(mistakes > 0 || forfeited > 0)) return null;
  const counted = (count, one, many) => `${format.number(count)} ${count === 1 ? one : many}`;
  const replies = mistakes > 0 && `${counted(mistakes, "reply", "replies")} could not be used`;
  const episodes = forfeited > 0 && `${counted(forfeited, "episode was", "episodes were")} forfeited`;
  const headline = `${[replies, episodes].filter(Boolean).join(", and ")}${name ? ` in ${name}` : ""}.`;
  if (!episodes) return notice("warning", headline, "No episode was forfeited for it.");
  const path = episodesPath("episodes", run, { status: "abandoned" });
  const link = h("a", { href: path }, "See the unfinished episodes");
  const way = run.kind === "eval" && [link, ", which include any that failed in an outage."];
  return notice("warning", headline, "A forfeited episode gets the lowest score. ", way);
}

/** Explains why a run's figures may mislead. `isNamed` adds the run's name, for use next to another run. */
export function doubts(run, job, isNamed = false) {
  const name = isNamed ? run.run_id : "The run";
  const totals = totalsOf(run);
  const silence = `Its process has fallen silent. If it was killed, ${SAME_COMMAND}`;
  const isResumableByHand = !job && ["stopped", "failed"].includes(run.status) && !lossesOf(totals);
  return [
    run.status === "interrupted" && !job && notice("warning", `${name} was interrupted.`, withCode(silence)),
    isResumableByHand &&
      ["eval", "eval-suite", "reinforce", "grpo"].includes(run.kind) &&
      notice("warning", `${name} did not reach its end.`, withCode(`To resume it, ${SAME_COMMAND}`)),
    lossNotice(run, job, name, totals),
    isEvaluation(run) && forfeitNotice(run, isNamed && name, totals),
  ];
}

/** Lists the recorded reasons for one kind of ending, with a last row for any remaining episodes. */
function reasonsOf(run, ending) {
  const all = Array.isArray(run.summary.reasons) ? run.summary.reasons : [];
  const recorded = all.filter((each) => each?.ending === ending);
  const count = totalsOf(run)[ending] - recorded.reduce((total, each) => total + each.count, 0);
  const unknown = recorded.length ? "Other reasons" : "This run did not record why.";
  const text = run.summary.episodes == null ? "The reasons are here when the run has ended." : unknown;
  return count > 0 ? [...recorded, { ending, count, text }] : recorded;
}

function examples(reason) {
  const ids = Array.isArray(reason.examples) ? reason.examples.map(String) : [];
  return ids.length ? h("div", { class: "examples" }, ids.map(episodeLink)) : format.DASH;
}

const COLUMNS = [
  ["Episodes", (reason) => h("strong", {}, `${format.value(reason.count)} ${reason.ending}`)],
  ["Reason", (reason) => format.value(reason.text), "wrap"],
  ["Such as", examples],
];

export function reasonsCard(run) {
  const rows = run.kind === "eval" ? ENDINGS.flatMap((ending) => reasonsOf(run, ending)) : [];
  const note = "Reasons that differ only in a step's number or in an id are counted together.";
  const title = "Why episodes did not finish";
  return rows.length > 0 && card(title, table(title, COLUMNS, rows), h("small", {}, note));
}
