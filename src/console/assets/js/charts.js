import { h, svg } from "./dom.js";
import { compact, counted, day, dayOf, moment, number, sentence, sum } from "./format.js";
import { legend } from "./widgets.js";

/** @import { Tone } from "./widgets.js" */

/** @type {Record<Period["state"], Tone>} */
const PERIOD_TONES = { on_time: "good", late: "warn", missing: "bad", pending: "neutral" };

/**
 * @param {number[]} values
 * @param {{ label: string, kind?: string, top?: number, rules?: number[], tip?: (place: number) => string }} look `rules` are shares of the height.
 */
export function bars(values, { label, kind = "", top = Math.max(1, ...values), rules = [0], tip }) {
  const width = values.length * 10;
  const marks = values.map((value, place) => {
    // The least value still shows, so that it differs from none.
    const height = value > 0 ? Math.max(2, (100 * value) / top) : 0;
    const mark = svg("rect", { class: "mark", x: place * 10 + 1.2, y: 100 - height, width: 7.6, height });
    if (!tip) return mark;
    return svg(
      "g",
      {},
      svg("title", {}, tip(place)),
      svg("rect", { class: "reach", x: place * 10, width: 10, height: 100 }),
      mark,
    );
  });
  const lines = rules.map((share) => svg("line", { x2: width, y1: 100 - 100 * share, y2: 100 - 100 * share }));
  const frame = { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none" };
  return svg("svg", { class: `bars ${kind}`, role: "img", "aria-label": label, ...frame }, lines, marks);
}

/** @param {string[]} days @param {number[]} rows */
export function rowsChart(days, rows) {
  const most = Math.max(2, ...rows);
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= most && (step * unit) % 2 === 0) ?? 10);
  const label = `${counted(sum(rows), "row")} in ${counted(days.length, "day")}`;
  const tip = (/** @type {number} */ place) => `${day(days[place])}: ${counted(rows[place], "row")}`;
  const marked = [0, Math.floor(days.length / 2), days.length - 1];
  return h(
    "section",
    "card padded stack",
    h("div", "row wrap", h("h2", "grow", "Rows per day (UTC)"), h("span", "muted small", label)),
    h(
      "div",
      "chart",
      h(
        "div",
        "scale",
        [top, top / 2, 0].map((value) => h("span", {}, compact(value))),
      ),
      bars(rows, { label, top, rules: [0, 0.5, 1], tip }),
      h(
        "div",
        "ends",
        marked.map((place) => h("span", {}, day(days[place]))),
      ),
    ),
  );
}

/** States differ in shape as well as in colour. @param {Period[]} periods Newest first. @param {number} step Pixels for each. */
export function deliveryStrip(periods, step) {
  const cells = periods.toReversed().map(({ state, deadline, lacks }, place) => {
    const height = state === "late" ? 12 : 20;
    const classes = `${PERIOD_TONES[state]} ${state === "missing" ? "hollow" : ""}`;
    const tip = `${moment(deadline)}: ${sentence(state)}${lacks ? `, ${lacks}` : ""}`;
    return svg(
      "rect",
      { class: classes, x: place * step + 1, y: 21 - height, width: step * 0.75, height, rx: 2 },
      svg("title", {}, tip),
    );
  });
  const label = Object.keys(PERIOD_TONES)
    .map((state) => `${sentence(state)}: ${periods.filter((period) => period.state === state).length}`)
    .join(", ");
  const width = periods.length * step + 1;
  return svg(
    "svg",
    {
      class: "strip",
      role: "img",
      "aria-label": label,
      width,
      height: 22,
      viewBox: `0 0 ${width} 22`,
      preserveAspectRatio: "none",
    },
    cells,
  );
}

/** @param {Period[]} periods Newest first. */
export function deliveryCalendar(periods) {
  const dates = new Set([periods[periods.length - 1], periods[0]].map((period) => dayOf(period.deadline)));
  return h(
    "figure",
    "calendar stack tight",
    deliveryStrip(periods, 14),
    h(
      "figcaption",
      "ends",
      [...dates].map((date) => h("span", "nowrap", date)),
    ),
  );
}

export const deliveryLegend = () =>
  legend(Object.entries(PERIOD_TONES).map(([state, tone]) => [tone, sentence(state)]));

/** @param {Column} column */
export const describeQuality = ({ valid, blank, wrong }) =>
  `${number(valid)} valid, ${number(blank)} blank, ${number(wrong)} of the wrong type`;

/** @param {Column} column */
export function qualityBar(column) {
  const counts = [column.valid, column.blank, column.wrong];
  const widths = counts.map((count) => (count > 0 ? Math.max(4, (100 * count) / sum(counts)) : 0));
  const parts = ["good", "neutral", "bad"].map((tone, place) =>
    svg("rect", { class: tone, x: sum(widths.slice(0, place)), width: widths[place], height: 1 }),
  );
  const frame = { viewBox: `0 0 ${sum(widths) || 1} 1`, preserveAspectRatio: "none" };
  return svg("svg", { class: "quality", role: "img", "aria-label": describeQuality(column), ...frame }, parts);
}

export const qualityLegend = () =>
  legend([
    ["good", "Valid"],
    ["neutral", "Blank"],
    ["bad", "Wrong type"],
  ]);
