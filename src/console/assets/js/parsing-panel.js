// The form for `[read]`, with the keys that apply to the format.

import { post } from "./api.js";
import { h, refill } from "./dom.js";
import { counted } from "./format.js";
import { askFields } from "./get-fields.js";
import { optionField, optionGroup, schemaOf } from "./options.js";
import { button, complain, toast } from "./widgets.js";

/** @import { Draft } from "./draft.js" */
/** @import { Look } from "./options.js" */

const DELIMITED = ["encoding", "delimiter", "quote", "escape", "header", "skip_footer", "skip_lines", "trailer"];
/** @type {Record<string, string[] | undefined>} */
const LAYOUT_KEYS = {
  csv: DELIMITED,
  tsv: DELIMITED,
  delimited: DELIMITED,
  excel: ["sheet", "range", "header", "skip_footer"],
  json: ["encoding", "records"],
  jsonl: ["encoding"],
  xml: ["encoding", "records"],
  text: ["encoding", "header", "skip_footer", "skip_lines", "trailer"],
  fixed: ["encoding", "header", "skip_footer", "skip_lines", "trailer"],
  parquet: [],
  avro: [],
  blob: [],
};
const ALL_LAYOUT_KEYS = [...new Set(Object.values(LAYOUT_KEYS).flatMap((keys) => keys ?? []))];

/** @param {Draft} draft @returns {Record<string, Look | undefined>} */
function looks(draft) {
  const { format, delimiter, header_row, sheets, records } = draft.preview?.detected ?? {};
  const detected = (/** @type {unknown} */ value) =>
    value ? `${value === "\t" ? "\\t" : value} (detected)` : "Detected";
  return {
    format: { placeholder: draft.values.read?.format || !format ? "By extension" : detected(format) },
    delimiter: { placeholder: detected(delimiter), examples: [",", ";", "\\t", "|"] },
    quote: {
      placeholder: 'Double "',
      choices: [
        ["'", "Single '"],
        ["", "None"],
      ],
    },
    escape: { placeholder: "None", examples: ["\\"] },
    header: {
      placeholder: ["fixed", "text"].includes(String(draft.values.read?.format)) ? "None" : "Detected",
      choices: [
        [true, "First row"],
        [false, "None"],
        [header_row ?? 1, "Rows…"],
      ],
    },
    skip_footer: { label: "Footer rows", placeholder: "None", help: "A number, or `totals`" },
    skip_lines: { label: "Skip lines regex", placeholder: "None", examples: ["^#"] },
    trailer: { label: "Trailer regex", placeholder: "None" },
    sheet: { names: sheets, placeholder: sheets?.[0] ?? "The first", help: "Or `match: regex`" },
    range: { label: "Column range", placeholder: "All", examples: ["B:D"] },
    records: { label: "Records at", placeholder: "Top level", examples: records ? [records] : [] },
    decimal: {
      label: "Decimal mark",
      choices: [
        [".", "Point"],
        [",", "Comma"],
      ],
    },
    thousands: {
      choices: [
        [",", "Comma"],
        [".", "Point"],
        [" ", "Space"],
        ["'", "Apostrophe"],
        ["", "None"],
      ],
    },
    null_values: { placeholder: "NA, NULL, …" },
    infer: { label: "Infer types from the values" },
    max_bad_rows: { label: "Max. bad rows", examples: ["10", "1%"] },
    member: { label: "Zip members" },
  };
}

/** @param {Draft} draft @param {Context} context */
export function parsingPanel(draft, { meta, signal }) {
  const element = h("div", "padded stack");

  /** @param {string} key @param {Look} [look] @param {unknown} [value] */
  function option(key, look = looks(draft)[key], value = draft.values.read?.[key]) {
    /** @param {unknown} to @param {boolean} typing */
    function change(to, typing) {
      draft.set("read", key, to, typing);
      if (!typing) render();
    }
    return optionField(schemaOf(meta, "read", key), key, value, change, look);
  }

  function headerFields() {
    const header = draft.values.read?.header;
    if (header === undefined || header === null || typeof header === "boolean") return option("header");
    const mode = option("header", looks(draft).header, draft.preview?.detected?.header_row ?? 1);
    return [mode, option("header", { label: "Header rows", placeholder: "Such as 2, 3", examples: ["rows: 2"] })];
  }

  function importSchema() {
    const picker = h("input", { type: "file", accept: ".avsc,.json" });
    async function send() {
      const [file] = picker.files ?? [];
      const { path, columns } = await post("schemas", { name: file.name, text: await file.text() });
      draft.set("read", "schema", path);
      render();
      toast(`Imported a schema of ${counted(columns.length, "column")}.`);
    }
    picker.addEventListener("change", () => send().catch(complain));
    picker.click();
  }

  function render() {
    const read = draft.values.read ?? {};
    const usual = LAYOUT_KEYS[String(read.format ?? draft.preview?.detected?.format)] ?? DELIMITED;
    // A key that is set stays in sight, or nobody could unset it.
    const layout = [...usual, ...ALL_LAYOUT_KEYS.filter((key) => !usual.includes(key) && read[key] !== undefined)];
    refill(
      element,
      option("format"),
      layout.length > 0 &&
        h(
          "div",
          "pair",
          layout.map((key) => (key === "header" ? headerFields() : option(key))),
        ),
      optionGroup("Columns", [
        h(
          "div",
          "pair",
          button(read.format === "fixed" ? "Set positions" : "Get fields", () => askFields(draft)),
          button("Import schema", importSchema, { disabled: !meta.writable }),
        ),
        read.schema !== undefined && option("schema", { label: "Avro schema" }),
        option("infer"),
      ]),
      optionGroup(
        "Values",
        h(
          "div",
          "pair",
          ["decimal", "thousands", "date_format", "null_values"].map((key) => option(key)),
        ),
      ),
      optionGroup(
        "Surprises",
        h(
          "div",
          "pair",
          ["max_bad_rows", "other_columns", "member"].map((key) => option(key)),
        ),
      ),
    );
  }

  const renderUnlessInUse = () => element.querySelector("input:focus, select:focus") || render();
  draft.on("change", renderUnlessInUse, signal);
  draft.on("preview", renderUnlessInUse, signal);
  render();
  return element;
}
