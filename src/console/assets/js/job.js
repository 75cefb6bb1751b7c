// The page of one job.

import { get, jobPath, newestOnly, post } from "./api.js";
import { deliveryCalendar, deliveryLegend, rowsChart } from "./charts.js";
import { openDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { counted, moment, number, sentence, today } from "./format.js";
import { field, input } from "./forms.js";
import { causeNotice, healthBadge, nextRun, progressBar } from "./health.js";
import { filesTab } from "./job-files.js";
import { rejectsTab, runsTab, schemasTab, versionsTab } from "./job-history.js";
import { loader } from "./loader.js";
import { link, remember } from "./router.js";
import { badge, button, linkButton, notice, pageHead, stats, tabs, toast, when } from "./widgets.js";

/** @typedef {(verb: string, body?: object) => Promise<void>} Act */
/** @typedef {{ name: string, signal: AbortSignal, act: Act }} TabContext */
/** @typedef {{ element: HTMLElement, reload: (polling: boolean) => void }} Tab */

/** @type {Record<string, (context: TabContext) => Tab>} */
const TABS = { files: filesTab, runs: runsTab, rejects: rejectsTab, schema: schemasTab, versions: versionsTab };
const TASK_NEWS_MS = 10 * 60 * 1000;

/** @param {string} name @param {Context} context */
export function jobPage(name, { query, signal }) {
  const nextTab = newestOnly(signal);
  const details = h("section", { class: "card", hidden: true });
  /** @type {Tab | undefined} */
  let tab;
  let lastActivity = "";

  /** @type {Act} */
  async function act(verb, body) {
    await post(`${jobPath(name)}/${verb}`, body);
    await status.reload();
  }

  function showTabs() {
    const panel = h("div");
    const labels = Object.fromEntries(Object.keys(TABS).map((key) => [key, sentence(key)]));
    const bar = tabs(labels, query.get("tab"), panel, (key) => {
      remember({ tab: key === "files" ? null : key });
      tab = TABS[key]({ name, signal: nextTab(), act });
      fill(panel, tab.element);
    });
    fill(details, bar.element, panel);
    details.hidden = false;
  }

  /** @param {Job & { days: string[] }} job */
  function render(job) {
    const title = h("span", "row wrap", job.job, healthBadge(job), job.paused && badge("neutral", "Paused"));
    const edit = linkButton("Edit", link(["jobs", name, "edit"]), { icon: "edit" });
    if (!job.source) return [pageHead(title, "", edit), alerts(job)];

    const activity = JSON.stringify([
      job.last_run,
      job.files_loaded,
      job.files_held,
      job.task?.started,
      job.task?.state,
      !job.running,
    ]);
    if (!tab) showTabs();
    else if (activity !== lastActivity) tab.reload(true);
    lastActivity = activity;
    return [
      pageHead(title, `${job.source} → ${job.sink}`, edit, controls(job, act)),
      alerts(job),
      job.task && taskNews(job.task),
      stats([
        [
          "Last run",
          when(job.last_run, "Never"),
          job.last_load ? ["Last load ", when(job.last_load)] : "Nothing loaded yet",
        ],
        job.running ? ["Running", progressBar(job.running)] : ["Next run", nextRun(job), `Schedule: ${job.schedule}`],
        ["Files loaded", number(job.files_loaded), `${number(job.files_held)} held`],
        ["Rows loaded", number(job.rows), "In all"],
      ]),
      h(
        "div",
        job.expect ? "charts" : "",
        (job.expect || job.rows > 0) && rowsChart(job.days, job.rows_per_day),
        job.expect && deliveries(job.periods, job.expect.next_deadline),
      ),
    ];
  }

  const status = loader(signal, (stop) => get(jobPath(name), {}, stop), render, {
    classes: "stack",
    every: (job) => (job?.running || job?.task?.state === "running" || job?.health === "never_run" ? 500 : 2000),
  });
  return h("div", "page", status.element, details);
}

/** @param {Job} job @param {Act} act */
function controls(job, act) {
  const toggle = job.paused
    ? button("Resume", () => act("resume"), { icon: "play" })
    : button("Pause", () => act("pause"), { icon: "pause" });
  // The second click of a double click would land on the opposite action.
  toggle.addEventListener("click", (event) => event.detail > 1 && event.stopImmediatePropagation(), { capture: true });
  return [
    job.can_backfill && button("Backfill", () => askBackfill(act), { icon: "calendar" }),
    job.files_loaded > 0 && button("Rebuild", () => askRebuild(act), { icon: "layers" }),
    toggle,
    button("Run now", () => act("run").then(() => toast("The run has been requested.", "info")), {
      icon: "retry",
      kind: "primary",
    }),
  ];
}

/** @param {Job} job */
function alerts(job) {
  const causes = job.causes.filter(
    ({ kind }, place) => kind === "held" || kind === "attention" || kind !== job.causes[place - 1]?.kind,
  );
  // A lone file's reason is in the Files tab just below.
  const notices = causes.filter(({ kind }) => kind !== "held" || job.files_held > 1).map(causeNotice);
  const held = `${counted(job.files_held, "file")} ${job.files_held === 1 ? "is" : "are"} held. The Files tab gives the reason, and lets you fix, retry or skip.`;
  return [
    causes.length === 0 && job.error ? notice("bad", job.error) : notices,
    job.files_held > 0 && notice("warn", held),
  ];
}

/** @param {Task} task */
function taskNews(task) {
  const kind = sentence(task.kind);
  if (task.state === "running")
    return h("div", "card padded stack tight", h("h3", {}, `${kind} in progress`), progressBar(task));
  const ended = task.ended ?? task.started;
  // Nobody waits for a backfill, so its result stays.
  if (task.kind !== "backfill" && Date.now() - new Date(ended).getTime() > TASK_NEWS_MS) return null;
  const { result } = task;
  if (task.state === "failed" || result?.error)
    return notice("bad", result?.error ?? "The log has the cause.", { title: `${kind} failed` });
  if (!result || task.kind === "skip") return null;
  const loaded = `${counted(result.files_loaded, "file")} and ${counted(result.rows, "row")} loaded`;
  const summary = `${kind} finished: ${loaded}, ${number(result.files_held)} held.`;
  if (task.kind !== "backfill") return notice(result.files_held > 0 ? "warn" : "good", summary);
  const foundNone = result.files_matched + result.files_loaded === 0;
  const sentences = [
    foundNone ? "Backfill found no files." : summary,
    result.empty_dates && `${result.empty_dates}.`,
    `It ${task.dates ? `${task.dates}, and ` : ""}ended on ${moment(ended)}.`,
  ];
  const isWhole = !foundNone && !result.empty_dates && result.files_held === 0;
  return notice(isWhole ? "good" : "warn", sentences.filter(Boolean).join(" "));
}

/** @param {Period[]} periods @param {string} deadline */
function deliveries(periods, deadline) {
  const onTime = periods.filter((period) => period.state === "on_time").length;
  const due = periods.filter((period) => period.state !== "pending").length;
  return h(
    "section",
    "card padded stack",
    h(
      "div",
      "row wrap",
      h("h2", "grow", "Deliveries"),
      due > 0 && h("span", "muted small", `${onTime} of ${due} on time`),
    ),
    periods.length > 0 ? [deliveryCalendar(periods), deliveryLegend()] : h("p", "muted", "No deadline has passed yet."),
    h("p", "muted small", `The next is due by ${moment(deadline)}.`),
  );
}

/** @param {Act} act */
function askRebuild(act) {
  openDialog({
    title: "Rebuild the job's rows?",
    text: "Every loaded file is read again under today's settings, and its rows are replaced. Nothing changes if one of them is gone or would be held.",
    confirm: "Rebuild",
    submit: () => act("rebuild"),
  });
}

/** @param {Act} act */
function askBackfill(act) {
  const from = input({ type: "date", required: true, onchange: () => to.setAttribute("min", from.value) });
  const to = input({ type: "date", required: true, value: today() });
  openDialog({
    title: "Backfill",
    text: "Loads past dates, for a job with a date in its folder or `match`. Files that have loaded are left alone.",
    body: h("div", "pair", field("From", from), field("To", to)),
    confirm: "Start backfill",
    submit: () => act("backfill", { from: from.value, to: to.value }),
  });
}
