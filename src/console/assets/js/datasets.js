// Uploaded files: the list of datasets, and the form that adds a version.

import { get, upload } from "./api.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { startDraft } from "./draft.js";
import { bytes, counted, nameFrom } from "./format.js";
import { field, input } from "./forms.js";
import { loader } from "./loader.js";
import { badge, button, empty, pageHead, table, when } from "./widgets.js";

const SHOWN_VERSIONS = 10;

/** The name of the one that a draft reads, if any. @param {{ values: Values }} draft */
export const datasetOf = ({ values }) => /^[^:]*\/datasets\/([^/]+)$/.exec(String(values.source?.url))?.[1];

/** @param {Context} context */
export function datasetsPage({ meta, signal }) {
  const ask = (name = "") => askUpload(meta, () => list.reload(), name);

  /** @param {Dataset} dataset */
  function card({ name, versions, source }) {
    const heading = h(
      "div",
      "grow",
      h("h2", "break", name),
      h("p", "muted small nowrap", counted(versions.length, "version")),
    );
    const actions = [
      button("Upload a version", () => ask(name), { icon: "upload" }),
      button("New job", () => startDraft(source)),
    ];
    return h(
      "section",
      "card dataset",
      h("div", "toolbar", heading, actions),
      table(versions.slice(0, SHOWN_VERSIONS), [
        ["Version", (each) => h("div", "row", `v${each.version}`, each === versions[0] && badge("info", "Latest"))],
        ["File", (each) => h("span", "mono", each.file), "name"],
        ["Uploaded", (each) => when(each.uploaded), "wide-only"],
        ["Size", (each) => bytes(each.size), "number"],
      ]),
    );
  }

  const text =
    "Upload a file under a name. Each further upload is a new version, and a job follows the latest or pins one.";
  const list = loader(
    signal,
    (stop) => get("datasets", {}, stop),
    (/** @type {{ datasets: Dataset[] }} */ { datasets }) =>
      datasets.length > 0
        ? datasets.map(card)
        : h(
            "div",
            "card",
            empty(
              "layers",
              "No datasets yet",
              text,
              button("Upload a file", () => ask()),
            ),
          ),
    { classes: "stack" },
  );
  const add = button("Upload a file", () => ask(), { icon: "upload", kind: "primary" });
  return h("div", "page", pageHead("Datasets", "Files that you upload, with every version.", add), list.element);
}

/** @param {Meta} meta @param {(dataset: Dataset) => void} uploaded @param {string} [known] The dataset to add a version to. */
export function askUpload(meta, uploaded, known = "") {
  const name = input({ required: true, value: known, readonly: known !== "" });
  const picker = h("input", { type: "file", required: true, class: "drop" });
  const progress = h("progress", { hidden: true, value: 0, "aria-label": "Uploaded" });
  picker.addEventListener("change", () => {
    name.value ||= nameFrom(picker.files?.[0]?.name ?? "");
  });
  openDialog({
    title: known ? `Upload a version of ${known}` : "Upload a file",
    body: [
      field("File", picker, `Choose a file or drop it here, up to ${bytes(meta.max_upload)}.`),
      !known && field("Dataset", name, "Under a name that exists, the file becomes its next version."),
      progress,
    ],
    confirm: "Upload",
    async submit(closed) {
      const file = picker.files?.[0];
      if (!file) return;
      if (file.size > meta.max_upload) {
        throw new Error(
          `The file has ${bytes(file.size)}, and the limit is ${bytes(meta.max_upload)}. Compress it, or put it in a folder.`,
        );
      }
      progress.hidden = false;
      const report = (/** @type {number} */ share) => progress.setAttribute("value", String(share));
      uploaded(await upload(`datasets/${encodeURIComponent(name.value.trim())}`, file, report, closed));
    },
  });
}
