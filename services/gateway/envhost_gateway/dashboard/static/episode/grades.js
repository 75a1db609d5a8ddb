// An episode's grades.

import { post, url } from "../api.js";
import { $, fill, h } from "../dom.js";
import { aside, badge, folded, json, score } from "../parts.js";
import { rowButton } from "../shell.js";
import { longText } from "./messages.js";

export const isGrading = (episode) => episode.grades.some((grade) => ["queued", "running"].includes(grade.status));

/** `refresh` is called after the user requests a grade again. */
export function showGrades(episode, refresh) {
  const [isLive, hasGraders] = [episode.status === "live", $("grading").elements.grader.length > 0];
  const advice = hasGraders ? "None yet. Pick a grader to ask for one." : "None.";
  const none = aside(isLive ? "An episode can be graded when it has ended." : advice);
  fill($("grades"), episode.grades.length ? episode.grades.map((grade) => entry(grade, refresh)) : none);
  $("grading").hidden = isLive || !hasGraders;
}

function entry(grade, refresh) {
  const retry = () => post(url`/v1/jobs/${grade.job_id}/retry`).then(refresh);
  const title = grade.rubric ? "Asked of the judge" : [grade.grader, " ", h("small", {}, grade.version)];
  const name = h("span", { class: "grow" }, title);
  const outcome = grade.status === "done" ? score(grade.value) : badge(grade.status);
  return h(
    "div",
    { class: "entry" },
    h("div", { class: "row" }, name, outcome, grade.status === "failed" && rowButton("Retry", grade.job_id, retry)),
    grade.rubric && h("div", { class: "asked" }, longText(grade.rubric)),
    typeof grade.details?.reason === "string" ? h("p", { class: "prose" }, grade.details.reason) : null,
    grade.reason && aside(grade.reason),
    grade.details && Object.keys(grade.details).length ? folded("Details", json(grade.details)) : null,
  );
}
