// The job as TOML, and the pandas code that reads the same file.

import { post } from "./api.js";
import { h } from "./dom.js";
import { loader } from "./loader.js";
import { button, download, notice, toast } from "./widgets.js";

/** @import { Draft } from "./draft.js" */

/** @param {Draft} draft @param {AbortSignal} signal */
export function codeView(draft, signal) {
  const name = draft.job ?? "job";
  /** @param {Code} code */
  const render = ({ toml, masked, pandas }) => [
    masked && notice("info", "Secrets are masked here and in the download."),
    draft.template && notice("neutral", draft.inherited.join(", "), { title: `Inherited from ${draft.template}` }),
    !draft.job &&
      !draft.values.sink &&
      notice("neutral", "The sink and the schedule are added when you create the job."),
    toml && listing("Job file", `${name}.toml`, toml),
    pandas
      ? listing("The same read in pandas", `${name}.py`, pandas)
      : notice("neutral", "The pandas code shows once a file can be read."),
  ];
  return loader(signal, (stop) => post("draft/code", { ...draft.body(), file: draft.file }, stop), render, {
    classes: "padded stack loose",
  });
}

/** @param {string} title @param {string} file @param {string} text */
function listing(title, file, text) {
  const kind = "compact quiet";
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  const heading = h(
    "div",
    "row",
    h("h3", "grow", title),
    // Browsers offer the clipboard only on loopback and over HTTPS.
    isSecureContext && button("Copy", copy, { icon: "copy", kind }),
    button("Download", () => download(file, text), { icon: "download", kind }),
  );
  return h(
    "section",
    "stack tight",
    heading,
    h("pre", { class: "code", tabindex: 0, role: "region", "aria-label": title }, text.split(/(?<=\n)/).map(tinted)),
  );
}

/** @param {string} line */
function tinted(line) {
  if (line.startsWith("#")) return h("span", "muted", line);
  return line.startsWith("[") ? h("span", "info toned strong", line) : line;
}
