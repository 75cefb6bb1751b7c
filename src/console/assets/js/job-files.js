// The files of a job, each with its state and the reason for it.

import { get, jobPath } from "./api.js";
import { openDialog } from "./dialog.js";
import { h, refill } from "./dom.js";
import { bytes, number, sentence, startOfDay, sum, withLocalTimes } from "./format.js";
import { input, searchBox } from "./forms.js";
import { loader } from "./loader.js";
import { currentRoute, link, remember } from "./router.js";
import { badge, button, chips, empty, linkButton, pager, prose, table, when } from "./widgets.js";

/** @import { TabContext } from "./job.js" */
/** @import { Tone } from "./widgets.js" */

const LIMIT = 50;
/** @type {Record<string, Tone | undefined>} */
const TONES = {
  loaded: "good",
  held: "warn",
  kept: "warn",
  changed: "warn",
  due: "info",
  settling: "info",
  waiting: "info",
};

/** @param {TabContext} context */
export function filesTab({ name, signal, act }) {
  const { query } = currentRoute();
  const filter = {
    q: query.get("q") ?? "",
    state: query.get("state") ?? "",
    from: query.get("from") ?? "",
    to: query.get("to") ?? "",
    offset: Number(query.get("offset")) || 0,
  };
  const states = h("div", "row wrap");
  let fresh = false;

  /** @param {Partial<typeof filter>} changes */
  function narrow(changes) {
    remember(Object.assign(filter, { offset: 0 }, changes));
    list.reload();
  }

  async function listAgain() {
    fresh = true;
    await list.reload();
    fresh = false;
  }

  /** @param {"from" | "to"} key @param {string} label */
  function dateBox(key, label) {
    const box = input({ type: "date", value: filter[key], onchange: () => narrow({ [key]: box.value }) });
    return h("label", "row small muted nowrap", label, box);
  }

  /** @param {SourceFile} held */
  function remedies({ file, commands, stamp }) {
    const named = { files: [file], stamps: { [file]: stamp } };
    const replace = () =>
      openDialog({
        title: "Replace the earlier rows?",
        body: h("p", "break", h("b", {}, file), " will load in place of the rows that its earlier version gave."),
        confirm: "Replace rows",
        submit: () => act("reload", named),
      });
    const skip = () =>
      openDialog({
        title: "Skip this file?",
        body: h("p", "break", h("b", {}, file), " will not load, and the job will stop reporting it."),
        confirm: "Skip file",
        submit: () => act("skip", named),
      });
    return h(
      "div",
      "row",
      linkButton("Fix", link(["jobs", name, "edit"], { file }), { kind: "compact primary" }),
      button("Retry", () => act("retry", { files: [file] }), { kind: "compact" }),
      commands.includes("reload") && button("Replace", replace, { kind: "compact" }),
      button("Skip", skip, { kind: "compact" }),
    );
  }

  /** @param {{ total: number, more: boolean, states: Record<string, number>, files: SourceFile[] }} reply */
  function render({ total, more, states: counts, files }) {
    const all = sum(Object.values(counts));
    const shown = Object.keys(counts).concat(filter.state && !counts[filter.state] ? [filter.state] : []);
    /** @type {[string, string, number][]} */
    const choices = shown.map((state) => [state, sentence(state), counts[state] ?? 0]);
    refill(
      states,
      chips([["", "All", all], ...choices], filter.state, (state) => narrow({ state })),
      counts.held > 1 && button("Retry all held", () => act("retry", { files: [] }), { kind: "compact" }),
    );
    if (all === 0 && !filter.q && !filter.from && !filter.to)
      return empty("inbox", "No files yet", "Files show here as soon as they reach the source folder.");
    return [
      files.length === 0
        ? empty("search", "No file fits", "Try another name, date or state.")
        : table(files, [
            ["File", (each) => h("span", "mono", each.file), "name"],
            ["State", (each) => badge(TONES[each.state] ?? "neutral", sentence(each.state))],
            [
              "Reason",
              (each) => [prose(withLocalTimes(each.reason)), each.state === "held" && remedies(each)],
              "prose small reason",
            ],
            ["Rows", (each) => (each.rows === null ? "" : number(each.rows)), "number"],
            ["Rejected", (each) => (each.rows_rejected ? number(each.rows_rejected) : ""), "number"],
            ["Size", (each) => (each.size === null ? "" : bytes(each.size)), "number wide-only"],
            ["Loaded or modified", (each) => when(each.loaded_at ?? each.modified), "wide-only"],
          ]),
      more && h("p", "row pager", "Older deliveries are left out. Search by name or date to find them."),
      pager({ offset: filter.offset, limit: LIMIT, total }, (offset) => narrow({ offset })),
    ];
  }

  /** @param {AbortSignal} stop */
  function find(stop) {
    const { from, to, ...rest } = filter;
    const times = { since: from && startOfDay(from), until: to && startOfDay(to, 1) };
    return get(`${jobPath(name)}/files`, { ...rest, ...times, limit: LIMIT, fresh: fresh ? "true" : null }, stop);
  }

  const list = loader(signal, find, render);
  const search = searchBox("Search files", filter.q, (q) => narrow({ q }));
  const toolbar = h(
    "div",
    "toolbar",
    states,
    search,
    dateBox("from", "Since"),
    dateBox("to", "Until"),
    button("List the source again", listAgain, { icon: "retry", kind: "square" }),
  );
  return { element: h("div", {}, toolbar, list.element), reload: list.reload };
}
