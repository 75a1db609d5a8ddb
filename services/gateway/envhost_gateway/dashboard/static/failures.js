// Lists recently failed steps and resets, with their tracebacks. Only an admin may read them.

import { get } from "./api.js";
import { $, fill, h } from "./dom.js";
import * as format from "./format.js";
import { block, episodeLink } from "./parts.js";

const SHOWN = 5;

/** Fill the page's `failures` card, or hide it. A link to `#failures` opens the newest traceback. */
export async function showFailures(filter = {}) {
  const { failures } = await get("/v1/failures", { ...filter, limit: SHOWN });
  const isAskedFor = location.hash === "#failures";
  const entry = (failure, index) => {
    const what = failure.step ? [`Step ${failure.step} of `, episodeLink(failure.episode_id)] : "A reset";
    const traceback =
      failure.traceback &&
      h("details", { open: isAskedFor && !index }, h("summary", {}, "Traceback"), block(failure.traceback));
    const heading = h("span", { class: "grow" }, what, h("small", {}, ` ${failure.env}, seed ${failure.seed}`));
    const time = h("span", { class: "muted" }, format.moment(failure.at));
    const row = h("div", { class: "row" }, heading, time);
    return h("div", { class: "entry" }, row, h("p", {}, failure.message), traceback);
  };
  const appears = $("failures").hidden && failures.length > 0;
  fill($("failure-list"), failures.map(entry));
  $("failures").hidden = !failures.length;
  if (appears && isAskedFor) $("failures").scrollIntoView();
}
