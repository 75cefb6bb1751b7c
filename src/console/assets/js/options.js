// Form fields for the keys of a job, shaped by the job's JSON Schema.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { checkbox, field, input, select, suggest } from "./forms.js";

/**
 * @typedef {object} Look
 * @property {string} [label]
 * @property {string} [help]
 * @property {string} [placeholder] What holds while the key is not set.
 * @property {string[]} [examples]
 * @property {string[]} [names] Texts that stay text, even if they look like a number.
 * @property {[value: unknown, label: string][]} [choices]
 */

/** @param {Meta} meta @param {string[]} path */
export function schemaOf(meta, ...path) {
  /** `sink` may be a table or a list of them. @param {KeySchema | undefined} schema @param {string} key */
  const keyOf = (schema, key) => (schema?.anyOf?.find((form) => form.properties) ?? schema)?.properties?.[key];
  return path.reduce(keyOf, meta.schema);
}

/** The description, without its default and its links. @param {KeySchema | undefined} schema */
export const explain = (schema) =>
  (schema?.description ?? "").split("\n\nDefault: ")[0].replace(/\[([^\]]+)\]\([^)]*\)/g, "$1");

/**
 * Gives nothing for a key that this daemon does not know. An empty control unsets its key.
 * @param {KeySchema | undefined} schema @param {string} key @param {unknown} value
 * @param {(value: unknown, typing: boolean) => void} change @param {Look} [look]
 */
export function optionField(schema, key, value, change, look = {}) {
  if (!schema) return null;
  const label = look.label ?? sentence(key);
  const element =
    schema.type === "boolean"
      ? checkbox(label, Boolean(value ?? schema.default), (on) =>
          change(on === Boolean(schema.default) ? undefined : on, false),
        )
      : valueField(schema, label, value ?? undefined, change, look);
  element.title = `${key}: ${explain(schema).replaceAll("`", "")}`;
  return element;
}

/** @param {KeySchema} schema @param {string} label @param {unknown} value @param {(value: unknown, typing: boolean) => void} change @param {Look} look */
function valueField(schema, label, value, change, look) {
  const placeholder = look.placeholder ?? defaultOf(schema);
  const choices = look.choices ?? schema.enum?.filter((word) => word !== schema.default).map((word) => [word, word]);
  if (choices) {
    /** @type {[string, string][]} */
    const pairs = choices.map(([choice, text]) => [JSON.stringify(choice), text]);
    const current = value === undefined || value === schema.default ? "" : JSON.stringify(value);
    const menu = select([["", placeholder], ...pairs], current);
    menu.addEventListener("change", () => change(menu.value ? JSON.parse(menu.value) : undefined, false));
    return field(label, menu, look.help);
  }
  const box = input({ value: toText(value), placeholder });
  box.addEventListener("input", () =>
    change(look.names?.includes(box.value) ? box.value : fromText(box.value, schema), true),
  );
  const examples = look.examples ?? look.names ?? forms(schema).flatMap((form) => form.examples ?? form.enum ?? []);
  const element = field(label, box, look.help);
  if (examples.length > 0) element.append(suggest(box, examples));
  return element;
}

/** @param {KeySchema} schema @returns {KeySchema[]} */
const forms = (schema) => (schema.anyOf ? schema.anyOf.flatMap(forms) : [schema]);

/** @param {KeySchema} schema */
function defaultOf(schema) {
  return String(
    schema.default ?? schema.description?.split("\n\nDefault: ")[1]?.replace(/[`"]/g, "").split(";")[0] ?? "",
  );
}

/** @param {unknown} value @returns {string} */
function toText(value) {
  if (Array.isArray(value)) return value.join(", ");
  if (value && typeof value === "object")
    return Object.entries(value)
      .map(([key, inner]) => `${key}: ${inner}`)
      .join(", ");
  return value === "\t" ? "\\t" : String(value ?? "");
}

/** Text that fits no form goes as it is, and the daemon says what is wrong with it. @param {string} text @param {KeySchema} schema */
function fromText(text, schema) {
  const takes = (/** @type {string} */ type) => forms(schema).find((form) => form.type === type);
  const [, key = "", inner] = /^(\w+): ?(.*)$/.exec(text) ?? [];
  if (text === "") return undefined;
  if (takes("object")?.properties?.[key]) return { [key]: inner };
  if (takes("object")?.required?.includes(key)) return { [key]: Number(inner) };
  if (takes("integer") && /^\d+$/.test(text)) return Number(text);
  if (takes("array")) {
    const items = text
      .split(",")
      .map((item) => item.trim())
      .filter(Boolean);
    return takes("integer") && items.every((item) => /^\d+$/.test(item)) ? items.map(Number) : items;
  }
  return text === "\\t" ? "\t" : text;
}

/** @param {string} title @param {import("./dom.js").Child} fields */
export const optionGroup = (title, fields) => h("section", "stack group", h("h3", {}, title), fields);
