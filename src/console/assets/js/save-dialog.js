// Picks the sink and the schedule, and saves the job file or offers it as a download.

import { ApiError, describe, get, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { nameFrom } from "./format.js";
import { field, input } from "./forms.js";
import { optionField, optionGroup, schemaOf } from "./options.js";
import { go, link } from "./router.js";
import { sinkForm } from "./sink-form.js";
import { download, notice, toast } from "./widgets.js";

/** @import { Draft } from "./draft.js" */
/** @import { Look } from "./options.js" */

const CONFLICT = 409;
const READ_ONLY = "The config folder is read-only. Download the file, and put it among the job files yourself.";
/** @type {Record<string, Look | undefined>} */
const LOOKS = {
  schedule: { examples: ["1m", "15m", "1h", "0 6 * * *", "0 6 * * MON-FRI"], help: "An interval, or cron." },
  timezone: { label: "Time zone", examples: Intl.supportedValuesOf("timeZone") },
};

/** A dataset's name, or else the first file's. @param {Draft} draft */
function firstName(draft) {
  const dataset = /\/datasets\/([^/]+)$/.exec(String(draft.values.source?.url))?.[1];
  return dataset ?? nameFrom(draft.preview?.files[0] ?? "");
}

/** @param {Draft} draft @param {Meta} meta */
export async function askSave(draft, meta) {
  /** @type {{ connections: Connection[] }} */
  const { connections } = await get("connections");
  /** @type {Table} */
  const top = { schedule: draft.values.schedule, timezone: draft.values.timezone };
  const name = input({ required: true, value: draft.job ?? firstName(draft) });
  const sink = draft.fileOnly.includes("sink") ? null : sinkForm(draft, meta, connections, name);
  const values = () => ({ ...draft.values, ...top, sink: sink?.values() });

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

  async function save() {
    try {
      const { job } = await post("draft/save", {
        ...draft.body(values()),
        name: draft.job ? undefined : name.value.trim(),
      });
      draft.forget();
      go(link(["jobs", job]));
      toast(`Saved ${job}.`);
    } catch (error) {
      if (!(draft.job && error instanceof ApiError && error.status === CONFLICT)) throw error;
      throw new Error(`${error.message}\nNothing was overwritten. Discard takes you to the file as it is now.`);
    }
  }

  const held = draft.preview?.held.length ?? 0;
  const effect = draft.job
    ? "The file keeps its comments, and held files are tried again."
    : "This writes a plain TOML file, and the job starts at once.";
  openDialog({
    title: draft.job ? `Save ${draft.job}` : "Create job",
    text: meta.writable ? effect : undefined,
    body: [
      !meta.writable && notice("info", READ_ONLY),
      draft.template &&
        notice("info", `This job extends ${draft.template}. Its file gets only what differs from that.`),
      held > 0 && notice("warn", "With these settings, a file of the sample is held."),
      !draft.job && field("Name", name),
      h("div", "pair", option("schedule"), option("timezone")),
      sink ? optionGroup("Sink", sink.fields) : notice("info", "The job's list of sinks stays as its file has it."),
    ],
    aside: { label: "Download", run: offerFile },
    ...(meta.writable ? { confirm: draft.job ? "Save job" : "Create job", submit: save } : {}),
  });
}
