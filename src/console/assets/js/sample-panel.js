// The middle of the workspace: the sample's rows, and the other ways to look at them.

import { describe, newestOnly } from "./api.js";
import { qualityBar, qualityLegend } from "./charts.js";
import { codeView } from "./code-view.js";
import { columnMenu } from "./column-menu.js";
import { commandBar } from "./command-bar.js";
import { fill, h, refill } from "./dom.js";
import { counted, number } from "./format.js";
import { askFields } from "./get-fields.js";
import { dataGrid } from "./grid.js";
import { insightsView } from "./insights.js";
import { rejectTable } from "./job-history.js";
import { openMenu } from "./menu.js";
import { remember } from "./router.js";
import { button, empty, notice, prose, skeleton, table, tabs } from "./widgets.js";

/** @import { Draft } from "./draft.js" */

const TABS = { data: "Data", schema: "Schema", insights: "Insights", rejects: "Rejects", code: "Code" };

/** @param {Draft} draft @param {Context} context */
export function samplePanel(draft, context) {
  const nextView = newestOnly(context.signal);
  const view = h("div", "view");
  const messages = h("div", "messages stack tight");
  const footer = h("div", "row wrap summary");
  const grid = dataGrid((column, value, anchor, home) =>
    openMenu(anchor, column.name, columnMenu(draft, column, value), home),
  );
  /** @type {ReturnType<typeof codeView> | null} */
  let remote = null;
  let tab = "data";
  let answered = false;

  /** @param {string} key */
  function open(key) {
    const signal = nextView();
    tab = key;
    remember({ tab: key === "data" ? null : key });
    remote = key === "insights" ? insightsView(draft, signal) : key === "code" ? codeView(draft, signal) : null;
    if (remote) fill(view, remote.element);
    showPreview();
  }

  function showPreview() {
    const { preview } = draft;
    view.classList.toggle("outdated", !remote && preview !== null && draft.problems.length > 0);
    if (remote) return;
    if (!answered) fill(view, skeleton());
    else if (preview && tab === "rejects") fill(view, rejects(preview));
    else if (!preview?.columns.length || preview.files.length === 0) fill(view, nothing(preview));
    else if (tab === "schema") fill(view, schemaTable(preview.columns));
    else {
      if (!grid.element.isConnected) fill(view, grid.element);
      grid.show(preview);
    }
  }

  const bar = tabs(TABS, context.query.get("tab"), view, open);
  const element = h(
    "section",
    { class: "sample", "aria-label": "Preview" },
    bar.element,
    messages,
    view,
    footer,
    commandBar(draft, context),
  );
  draft.on("busy", () => element.setAttribute("aria-busy", "true"));
  draft.on("preview", () => {
    answered = true;
    element.ariaBusy = null;
    refill(messages, narrowing(draft), findings(draft));
    fill(footer, draft.preview && [h("span", { role: "status" }, summary(draft.preview)), qualityLegend()]);
    bar.setCount("rejects", draft.preview?.rows_rejected ?? 0);
    remote?.reload(true);
    showPreview();
  });
  return element;
}

/** What the sample leaves out by the user's choice. @param {Draft} draft */
function narrowing(draft) {
  /** @param {string} label @param {Partial<Draft>} changes */
  const widen = (label, changes) => ({
    action: button(label, () => Object.assign(draft, changes).refresh(), { kind: "compact" }),
  });
  return [
    draft.file !== null && notice("info", `Showing only ${draft.file}`, widen("Show all files", { file: null })),
    draft.stepsShown !== null &&
      notice("info", `Showing the rows after step ${draft.stepsShown}`, widen("Apply all steps", { stepsShown: null })),
  ];
}

/** @param {Draft} draft */
function findings(draft) {
  if (draft.problems.length > 0 || !draft.preview)
    return draft.problems.map((problem) => {
      const title = draft.fileOnly.includes(problem.key ?? "") ? "Mend this in the job's file" : undefined;
      const lacksPositions = draft.values.read?.format === "fixed" && !draft.values.columns;
      const action = lacksPositions && button("Set positions", () => askFields(draft), { kind: "compact primary" });
      return notice("bad", describe(problem), { title, action });
    });
  const { held, notes, suggest } = draft.preview;
  const settings = Object.entries(suggest ?? {}).map(([key, value]) => `\`${key} = ${JSON.stringify(value)}\``);
  /** @param {string} label @param {Table | null} keys @param {string} kind */
  const setter = (label, keys, kind) =>
    button(label, () => draft.update({ read: { ...draft.values.read, ...keys } }), { kind });
  // Names such as 2025 look like data, and only the user knows.
  const apply = [
    suggest?.header === false && setter("The first row has the names", { ...suggest, header: true }, "compact"),
    setter("Apply", suggest, "compact primary"),
  ];
  return [
    held.length > 0 && notice("warn", held[0].reason, { title: `${held[0].file} would be held` }),
    folded(
      `${counted(held.length - 1, "more file")} would be held`,
      held.slice(1).map(({ file, reason }) => `${file}: ${reason}`),
    ),
    settings.length > 0 && notice("info", `These files seem to need ${settings.join(" and ")}.`, { action: apply }),
    folded(`${counted(notes.length, "note")} on reading`, notes),
  ];
}

/** @param {string} heading @param {string[]} lines */
function folded(heading, lines) {
  return (
    lines.length > 0 &&
    h("details", "small", h("summary", {}, heading), h("div", "stack tight break", lines.map(prose)))
  );
}

/** @param {Preview} preview */
function summary({ rows, rows_sampled, columns, sampled, files, files_matched, rows_filtered }) {
  const parts = [
    `${sampled ? "Sample of " : ""}${counted(rows_sampled, "row")}`,
    rows.length < rows_sampled && `the first ${number(rows.length)} shown`,
    counted(columns.length, "column"),
    `${number(files.length)} of ${counted(files_matched, "file")}`,
    rows_filtered > 0 && `${number(rows_filtered)} filtered out`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Preview | null} preview */
function nothing(preview) {
  if (preview?.files_matched === 0)
    return empty("search", "No file matches", "Check the folder and `match` under Source.");
  if (preview?.held.length === 0)
    return empty("table", "No rows", "The files are empty, or the steps leave nothing of them.");
  return empty("table", "No rows to show yet", "They appear as soon as the cause above is settled.");
}

/** @param {Preview} preview */
function rejects({ rejects: rows, rows_rejected }) {
  if (rows.length === 0)
    return empty("done", "No rejected rows", "Every row of the sample fits its columns and passes the steps.");
  return [
    rejectTable(rows),
    rows_rejected > rows.length && h("p", "row pager", `The first ${number(rows.length)} of ${number(rows_rejected)}`),
  ];
}

/** @param {Column[]} columns */
function schemaTable(columns) {
  return table(columns, [
    ["Column", (column) => h("span", "strong", column.name), "name"],
    ["Type", (column) => h("span", "tag", column.type)],
    ["Quality", qualityBar],
    ["Valid", (column) => number(column.valid), "number"],
    ["Blank", (column) => number(column.blank), "number"],
    ["Wrong type", (column) => h("span", column.wrong > 0 ? "bad toned strong" : "", number(column.wrong)), "number"],
  ]);
}
