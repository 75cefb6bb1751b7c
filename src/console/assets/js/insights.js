// Histograms, top values and statistics of each column.

import { describe, post } from "./api.js";
import { bars } from "./charts.js";
import { h } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { isNumeric } from "./grid.js";
import { loader } from "./loader.js";
import { empty, pager } from "./widgets.js";

/** @import { Draft } from "./draft.js" */

const LIMIT = 48;

/** @param {Draft} draft @param {AbortSignal} signal */
export function insightsView(draft, signal) {
  let offset = 0;
  /** @param {number} to */
  function turn(to) {
    offset = to;
    view.reload();
  }
  /** @param {{ problems: Problem[], rows: number, columns: ColumnProfile[] }} profile */
  function render({ problems, rows, columns }) {
    if (columns.length === 0)
      return empty("chart", "Nothing to measure", problems.map(describe).join("\n") || "The sample has no columns.");
    if (offset >= columns.length) offset = 0;
    const cards = columns.slice(offset, offset + LIMIT).map((column) => card(column, rows));
    return [h("div", "insights", cards), pager({ offset, limit: LIMIT, total: columns.length }, turn)];
  }
  const view = loader(signal, (stop) => post("draft/profile", draft.sample(), stop), render);
  return view;
}

/** @param {ColumnProfile} column @param {number} rows */
function card(column, rows) {
  const blank = column.nulls + column.blanks;
  const facts = [
    ["Distinct", `${column.exact ? "" : "about "}${number(column.distinct)}`],
    ["Blank", `${number(blank)} (${percent(blank, rows)})`],
    ["Least", column.min],
    ["Greatest", column.max],
    ["Mean", column.mean === null ? null : rounded(column.mean)],
  ].filter(([, value]) => value !== null);
  const values = rows - column.nulls;
  const unlisted = column.distinct - column.top.length;
  // Where no value comes twice, a list says nothing that the rows do not.
  const tops = (column.distinct < values ? column.top : []).map(({ value, count }) =>
    h(
      "li",
      { style: { "--share": `${(100 * count) / column.top[0].count}%` } },
      h("span", { class: "clip", title: value }, spelledOut(value)),
      h("span", "count", number(count)),
    ),
  );
  const heading = unlisted > 0 ? `Top values, with ${number(unlisted)} more not listed` : "All values";
  return h(
    "section",
    "card padded stack",
    h("div", "row", h("h3", "grow clip", column.name), h("span", "tag", column.type)),
    column.histogram.length > 1 && histogram(column),
    h(
      "dl",
      "facts",
      facts.map(([label, value]) => [h("dt", {}, label), h("dd", { title: value }, value)]),
    ),
    tops.length > 0 &&
      h(
        "div",
        {},
        h("p", "muted small", heading),
        h("ol", { class: "top-values", tabindex: 0, "aria-label": `Values of ${column.name}` }, tops),
      ),
  );
}

/** Keeps every digit before the point, and at least six in all. @param {number} mean */
function rounded(mean) {
  const whole = Math.floor(Math.log10(Math.abs(mean) || 1)) + 1;
  return String(Number(mean.toPrecision(Math.min(15, Math.max(6, whole + 4)))));
}

/** Quotes show the spaces that tell `FR ` from `FR`. @param {string} value */
const spelledOut = (value) => (/^$|^\s|\s$|\s\s|[^\S ]/.test(value) ? JSON.stringify(value) : value);

/** @param {ColumnProfile} column */
function histogram(column) {
  const ofValues = isNumeric(column) || /^(date|time|duration)/.test(column.type);
  const ends = ofValues ? [column.min, column.max] : ["Shortest", "Longest"];
  /** @param {number} place */
  function tip(place) {
    const [range, rows] = [column.histogram_ranges[place], counted(column.histogram[place], "row")];
    if (!range) return column.histogram_ranges.length > 0 ? rows : `About ${rows}`;
    return `${[...new Set(range)].join(" to ")}${ofValues ? "" : " characters"}: ${rows}`;
  }
  const chart = bars(column.histogram, { label: `Histogram from ${ends[0]} to ${ends[1]}`, kind: "histogram", tip });
  return h(
    "figure",
    "stack tight",
    chart,
    h(
      "figcaption",
      "ends",
      ends.map((end) => h("span", "clip", end)),
    ),
  );
}
