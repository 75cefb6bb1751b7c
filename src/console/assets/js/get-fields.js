// The dialog that turns the columns of the files into `[columns]`.

import { describe, post } from "./api.js";
import { openDialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { fixedRuler } from "./fixed-ruler.js";
import { input, select } from "./forms.js";
import { ordered } from "./ordered.js";
import { splitRecipe, withoutParameters, withoutStep } from "./recipe.js";
import { button, table } from "./widgets.js";

/** @import { Draft } from "./draft.js" */
/** @typedef {{ type?: string, from?: string | string[], format?: string, at?: string, optional?: boolean, value?: unknown }} Declaration */
/**
 * @typedef {object} Line
 * @property {FileField | null} field
 * @property {string} name
 * @property {boolean} taken
 * @property {Declaration} keys
 * @property {string} [entry] Its name in `[columns]`, if it is there.
 * @property {string} [opened] Its `state` when the dialog opened.
 */

const TYPES = [
  "text",
  "int",
  "uint",
  "float",
  "decimal(18,2)",
  "bool",
  "date",
  "time",
  "timestamp",
  "timestamptz",
  "duration",
  "bytes",
  "json",
];

/** @param {string} name */
const fold = (name) => name.trim().toLowerCase();

/** @param {Line} line */
const state = ({ name, keys }) => JSON.stringify([name, keys]);

/** `[columns]` cannot leave out a named group or a field of the imported schema, so a step does. @param {FileField | null} field */
const dropStep = (field) => (field?.group || field?.imported ? `drop ${withoutParameters(field.token)}` : null);

/** @param {string} recipe @param {FileField | null} field */
const placeOfDrop = (recipe, field) =>
  splitRecipe(recipe).steps.findIndex((step) => step.text.trim() === dropStep(field));

/** @param {Draft} draft */
export async function askFields(draft) {
  const fixed = draft.values.read?.format === "fixed";
  // A fixed-width file has no columns but those that are declared.
  /** @type {{ problems: Problem[], fields: FileField[] }} */
  const { problems, fields } = fixed ? { problems: [], fields: [] } : await post("draft/fields", draft.sample());
  if (problems.length > 0) throw new Error(problems.map(describe).join("\n"));
  const lines = linesOf(fields, draft.values);
  if (lines.length === 0 && !fixed) throw new Error("No columns could be read. Settle the parsing options first.");

  const list = h("div", "card");
  const render = () => fill(list, linesTable(lines, fixed));
  function addLine() {
    lines.push({ field: null, name: `col${lines.length + 1}`, taken: true, keys: {} });
    render();
    list.querySelector("tbody tr:last-child")?.querySelectorAll("input")[1].select();
  }
  /** @param {boolean} taken */
  function takeAll(taken) {
    for (const line of lines) line.taken = taken;
    render();
  }
  if (lines.length === 0) addLine();
  render();
  const kind = "compact";
  const tools = [
    button("Select all", () => takeAll(true), { kind }),
    button("Select none", () => takeAll(false), { kind }),
  ];
  openDialog({
    title: "Fields",
    text: fixed
      ? "Name each column, and give its characters, counted from 1."
      : "Rename, retype and select columns. A file that lacks one that you change or select is held, unless it is optional.",
    body: [
      fixed && (await fixedRuler(draft)),
      list,
      h("div", "row", fixed ? button("Add a column", addLine, { icon: "plus", kind }) : tools),
    ],
    wide: true,
    confirm: "Apply",
    submit: () => draft.update(settingsOf(lines, draft.values)),
  });
}

/** @param {FileField[]} fields @param {Values} values @returns {Line[]} */
function linesOf(fields, values) {
  const isDropped = (/** @type {FileField | null} */ field) => placeOfDrop(values.transform?.recipe ?? "", field) >= 0;
  /** @type {Line[]} */
  const declared = Object.entries(values.columns ?? {}).map(([name, entry]) => {
    const keys = typeof entry === "string" ? { type: entry } : { ...Object(entry) };
    const isOwn = (/** @type {FileField} */ field) =>
      field.columns.includes(name) || (field.name === name && !keys.from && keys.value === undefined);
    const field = fields.find(isOwn) ?? null;
    return { field, name, taken: !isDropped(field), keys, entry: name };
  });
  // The sample's types are a guess, so none is filled in.
  const others = fields
    .filter((field) => !declared.some((line) => line.field === field))
    .map((field) => ({
      field,
      name: field.columns[0] ?? field.name,
      taken: field.taken && !isDropped(field),
      keys: { optional: (field.imported?.optional ?? !field.everywhere) || undefined },
    }));
  const place = (/** @type {Line} */ line) => (line.field ? fields.indexOf(line.field) : fields.length);
  const lines = [...declared, ...others].map((line) => ({ ...line, opened: state(line) }));
  return selects(values) ? lines : lines.sort((first, second) => place(first) - place(second));
}

/** Only then does `[columns]` also set the order. @param {Values} values */
const selects = (values) => values.read?.other_columns === "drop" && Object.keys(values.columns ?? {}).length > 0;

/** Writes only what was changed, unless the job takes no columns but those that it lists. @param {Line[]} lines @param {Values} values @returns {Values} */
function settingsOf(lines, values) {
  const names = lines.filter((line) => line.taken).map((line) => fold(line.name));
  const repeated = names.find((name, place) => names.indexOf(name) !== place);
  if (names.length === 0) throw new Error("Select at least one column.");
  if (repeated !== undefined) throw new Error(`Two columns are named ${repeated}. Rename one of them.`);

  const before = values.columns ?? {};
  const isChanged = (/** @type {Line} */ line) => line.taken && state(line) !== line.opened;
  const leavesOut = lines.some((line) => line.field && !line.taken && !dropStep(line.field));
  const read = leavesOut ? { ...values.read, other_columns: "drop" } : values.read;
  const declares = leavesOut || lines.some((line) => line.entry !== undefined || isChanged(line));
  const listsAll = declares && (read?.other_columns ?? "keep") !== "keep";
  const written = lines.filter((line) =>
    dropStep(line.field)
      ? line.entry !== undefined || isChanged(line)
      : line.taken && (line.entry !== undefined || isChanged(line) || listsAll),
  );
  const order = Object.keys(before);
  const place = (/** @type {Line} */ line) => (line.entry === undefined ? order.length : order.indexOf(line.entry));
  if (!leavesOut) written.sort((first, second) => place(first) - place(second));

  /** @param {Line} line @returns {[string, unknown]} */
  function entryOf(line) {
    const { field, name, keys, entry } = line;
    if (entry !== undefined && !isChanged(line)) return [entry, before[entry]];
    const isRead = keys.at === undefined && keys.value === undefined;
    const source = isRead ? (field?.source ?? entry) : undefined;
    const from = keys.from ?? (name !== entry && source !== name ? source : undefined);
    const given = Object.entries({ ...keys, from }).filter(([, value]) => value !== undefined);
    const isShort = given.length === 1 && keys.type && typeof before[entry ?? name] !== "object";
    return [name, isShort ? keys.type : Object.fromEntries(given)];
  }
  const recipe = lines.reduceRight(followChoice, values.transform?.recipe ?? "");
  return {
    columns: written.length > 0 ? ordered(written.map(entryOf)) : undefined,
    read,
    transform: recipe.trim() ? { recipe } : undefined,
  };
}

/** Adds or removes the step that drops the line's column. @param {string} recipe @param {Line} line */
function followChoice(recipe, { field, taken }) {
  const [step, place] = [dropStep(field), placeOfDrop(recipe, field)];
  if (taken && place >= 0) return withoutStep(recipe, place);
  return !taken && step && place < 0 ? `${step}\n${recipe}` : recipe;
}

/** @param {Line[]} lines @param {boolean} fixed */
function linesTable(lines, fixed) {
  const source = (/** @type {Line} */ line) => line.field?.name ?? line.name;

  /** @param {Line} line @param {"format" | "at"} key @param {string} label @param {string} placeholder */
  function keyBox(line, key, label, placeholder) {
    const box = input({ value: line.keys[key], placeholder, "aria-label": `${label} of ${source(line)}` });
    box.addEventListener("input", () => Object.assign(line.keys, { [key]: box.value || undefined }));
    return box;
  }
  /** @param {Line} line */
  function choice(line) {
    const box = h("input", { type: "checkbox", checked: line.taken, "aria-label": `Take ${source(line)}` });
    box.addEventListener("change", () => Object.assign(line, { taken: box.checked }));
    const detail = line.field ? (line.field.advice ?? line.field.example?.slice(0, 60)) : !fixed && "Not in the sample";
    return h("label", "check", box, h("span", "grow break", source(line), h("p", "muted small", detail)));
  }
  /** @param {Line} line */
  function nameBox(line) {
    const box = input({ value: line.name, required: true, "aria-label": `Name of ${source(line)}` });
    box.addEventListener("input", () => Object.assign(line, { name: box.value }));
    return box;
  }
  /** @param {Line} line */
  function optionalBox(line) {
    const label = `${source(line)} is optional`;
    const box = h("input", { type: "checkbox", checked: Boolean(line.keys.optional), "aria-label": label });
    box.addEventListener("change", () => Object.assign(line.keys, { optional: box.checked || undefined }));
    return h("label", "check", box, h("span", "muted small", "Optional"));
  }
  /** @param {Line} line */
  function typeBoxes(line) {
    const imported = line.field?.imported?.type;
    const unset = imported ? `Schema: ${imported}` : line.field ? `Inferred: ${line.field.type}` : "Inferred";
    const menu = select([["", unset], ...TYPES], line.keys.type ?? "", {
      "aria-label": `Type of ${source(line)}`,
    });
    const format = keyBox(line, "format", "Pattern", "Pattern, if needed");
    const digits = input({
      "aria-label": `Digits of ${source(line)}`,
      pattern: "\\d+, ?\\d+",
      title: "All digits, and those after the point",
    });
    function follow() {
      format.hidden = !/^(date|time)/.test(menu.value);
      digits.hidden = !menu.value.startsWith("decimal");
      digits.value = /\((.*)\)/.exec(menu.value)?.[1] ?? "";
    }
    menu.addEventListener("change", () => {
      follow();
      Object.assign(line.keys, {
        type: menu.value || undefined,
        format: (!format.hidden && format.value) || undefined,
      });
    });
    digits.addEventListener("input", () => Object.assign(line.keys, { type: `decimal(${digits.value})` }));
    for (const option of menu.options) if (option.value.startsWith("decimal")) option.text = "decimal";
    follow();
    return h("div", "pair", menu, format, digits);
  }

  /** @type {Parameters<typeof table<Line>>[1]} */
  const columns = [
    [fixed ? "Take" : "In the files", choice, "name"],
    ["Name", nameBox, "name"],
    ["Type", typeBoxes, "prose"],
  ];
  if (fixed) columns.splice(2, 0, ["Characters", (line) => keyBox(line, "at", "Characters", "Such as 1-10"), "name"]);
  else columns.push(["", optionalBox]);
  return table(lines, columns);
}
