// How a job's state is shown.

import { h } from "./dom.js";
import { bytes, withLocalTimes } from "./format.js";
import { badge, notice, when } from "./widgets.js";

/** @import { Tone } from "./widgets.js" */

/** Worst first. @type {Record<Health, [Tone, string]>} */
export const HEALTH = {
  bad_config: ["bad", "Bad config"],
  failing: ["bad", "Failing"],
  stalled: ["bad", "Stalled"],
  held: ["warn", "Files held"],
  missing: ["warn", "Delivery missing"],
  attention: ["warn", "Needs attention"],
  never_run: ["neutral", "Not run yet"],
  ok: ["good", "Healthy"],
};

/** @param {Job} job */
export const healthBadge = (job) =>
  job.running && job.health === "never_run" ? badge("info", "First run") : badge(...HEALTH[job.health]);

/** @param {Cause} cause */
export const causeNotice = ({ kind, cause, remedy }) =>
  notice(
    ["held", "missing", "attention", "rejects"].includes(kind) ? "warn" : "bad",
    withLocalTimes(remedy ? `${cause}; ${remedy}` : cause),
  );

/** @param {Progress} progress */
export function progressBar({ done, total }) {
  const bar = h("progress", { max: total || 1, value: done, "aria-label": "Progress" });
  return h(
    "div",
    "stack tight",
    h("span", "small muted nowrap", total ? `${bytes(done)} of ${bytes(total)}` : "Looking for files…"),
    bar,
  );
}

/** @param {Job} job */
export const nextRun = (job) => (job.paused ? badge("neutral", "Paused") : when(job.next_run));
