// Picks the sink and the schedule, and saves the job file or offers it as a download.

import { ApiError, describe, get, jobPath, post } from "./api.js";
import { datasetOf } from "./datasets.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { nameFrom } from "./format.js";
import { field, input } from "./forms.js";
import { optionField, optionGroup, schemaOf } from "./options.js";
import { go, link } from "./router.js";
import { effectsView } from "./save-effects.js";
import { sinkForm } from "./sink-form.js";
import { complain, download, notice, toast } from "./widgets.js";

/** @import { Draft } from "./draft.js" */
/** @import { Look } from "./options.js" */

const CONFLICT = 409;
const MOST_WARNINGS = 3;
const READ_ONLY = "The config folder is read-only. Download the file, and put it among the job files yourself.";
/** @type {Record<string, Look | undefined>} */
const LOOKS = {
  schedule: { examples: ["1m", "15m", "1h", "0 6 * * *", "0 6 * * MON-FRI"], help: "An interval, or cron." },
  timezone: { label: "Time zone", examples: Intl.supportedValuesOf("timeZone") },
};

/** @param {Draft} draft @param {Meta} meta */
export async function askSave(draft, meta) {
  /** @type {{ connections: Connection[] }} */
  const { connections } = await get("connections");
  /** @type {Table} */
  const top = { schedule: draft.values.schedule, timezone: draft.values.timezone };
  const name = input({
    required: true,
    value: draft.job ?? datasetOf(draft) ?? nameFrom(draft.preview?.files[0] ?? ""),
  });
  const sink = draft.fileOnly.includes("sink") ? null : sinkForm(draft, meta, connections, name);
  const values = () => ({ ...draft.values, ...top, sink: sink?.values() });
  const body = () => ({ ...draft.body(values()), name: draft.job ? undefined : name.value.trim() });
  const effects = await effectsView(body);

  /** @param {string} key */
  const option = (key) =>
    optionField(schemaOf(meta, key), key, top[key], (value) => Object.assign(top, { [key]: value }), LOOKS[key]);

  async function offerFile() {
    /** @type {Code} */
    const { toml, masked, problems } = await post("draft/code", draft.body(values()));
    if (problems.length > 0) throw new Error(problems.map(describe).join("\n"));
    const file = `${name.value.trim()}.toml`;
    download(file, toml);
    return masked
      ? notice("warn", `Secrets are masked in ${file}. Put them back before you use it.`)
      : notice("good", `Downloaded ${file}.`);
  }

  /** @param {{ job: string, in_force: boolean }} saved */
  async function rebuild({ job, in_force }) {
    if (!in_force) throw new Error("The daemon has yet to take in the change. Press Rebuild once it has.");
    await post(`${jobPath(job)}/rebuild`);
  }

  async function save() {
    await effects.requireSeen();
    try {
      const saved = await post("draft/save", body());
      draft.forget();
      toast(`Saved ${saved.job}.`);
      if (effects.wantsRebuild()) await rebuild(saved).catch(complain);
      go(link(["jobs", saved.job]));
    } catch (error) {
      if (!(draft.job && error instanceof ApiError && error.status === CONFLICT)) throw error;
      throw new Error(`${error.message}\nNothing was overwritten. Discard takes you to the file as it is now.`);
    }
  }

  const held = draft.preview?.held.length ?? 0;
  const effect = draft.job
    ? "The file keeps its comments, and held files are tried again."
    : "This writes a plain TOML file, and the job starts at once.";
  const form = h(
    "div",
    { class: "stack", oninput: effects.follow, onchange: effects.follow },
    !meta.writable && notice("info", READ_ONLY),
    draft.template && notice("info", `This job extends ${draft.template}. Its file gets only what differs from that.`),
    held > 0 && notice("warn", "With these settings, a file of the sample is held."),
    draft.preview?.warnings.slice(0, MOST_WARNINGS).map((warning) => notice("warn", warning)),
    !draft.job && field("Name", name),
    h("div", "pair", option("schedule"), option("timezone")),
    sink ? optionGroup("Sink", sink.fields) : notice("info", "The job's list of sinks stays as its file has it."),
  );
  openDialog({
    title: draft.job ? `Save ${draft.job}` : "Create job",
    text: meta.writable ? effect : undefined,
    body: form,
    pinned: effects.element,
    aside: { label: "Download", run: offerFile },
    ...(meta.writable ? { confirm: draft.job ? "Save job" : "Create job", submit: save } : {}),
  });
}
