// The form for `[sink]`: a folder, a SQLite file, or what a connection leads to.

import { get } from "./api.js";
import { askConnection, isDatabase } from "./connections.js";
import { datasetOf } from "./datasets.js";
import { fill, h, refill } from "./dom.js";
import { field, input, select } from "./forms.js";
import { optionField, schemaOf } from "./options.js";
import { button, complain } from "./widgets.js";

/** @import { Draft } from "./draft.js" */
/** @import { Look } from "./options.js" */

/** No connection can have this name. */
const SQLITE = "sqlite:";
const FOLDER_KEYS = ["format", "partition_by"];
const MERGE_KEYS = ["key", "order_by", "delete_when", "full_dumps"];
const KEYED_MODES = ["merge", "history"];
/** @type {Record<string, string | undefined>} */
const MODE_HELP = {
  append: "Each new file adds its rows.",
  snapshot: "Holds only the files that match now.",
  merge: "Rows replace those with their key.",
  history: "A changed row closes the earlier version of its key.",
};

/** @param {Draft} draft @param {Meta} meta @param {Connection[]} connections @param {HTMLInputElement} name The job's, after which a new sink is named. */
export function sinkForm(draft, meta, connections, name) {
  /** A dataset's versions take each other's place. @type {Table} */
  const sink = { mode: !draft.job && datasetOf(draft) ? "snapshot" : undefined, ...draft.values.sink };
  const columns = draft.preview?.columns.map((column) => column.name) ?? [];
  const target = select([], undefined, { onchange: retarget });
  const url = input({ required: true, class: "mono", value: sink.url, oninput: showKeys });
  const keys = h("div", "stack");
  const stored = {
    url: url.value,
    target: String(sink.connection ?? (url.value.startsWith(SQLITE) ? SQLITE : "")),
  };
  const isRemote = !sink.connection && url.value.includes("://");
  const proposed = { url: "", table: "" };

  /** A plain path would be a folder. */
  const address = () => (target.value === SQLITE && !isDatabase(url.value) ? SQLITE : "") + url.value.trim();
  const isTable = () => isDatabase(address());
  const takesKeys = () => isTable() || sink.format === "delta";

  /** @param {string} chosen */
  function showTargets(chosen) {
    /** @type {[string, string][]} */
    const named = connections.map((each) => [each.name, each.url ? `${each.name} (${each.url})` : each.name]);
    const own = isRemote ? "The job's own address" : "A folder on the server";
    fill(target, [...select([["", own], [SQLITE, "A SQLite file"], ...named], chosen).options]);
    target.value = chosen;
  }

  function propose() {
    const job = name.value.trim();
    const home = connections.find((each) => each.name === target.value)?.url ?? "";
    if (target.value === stored.target && stored.url) return stored.url;
    if (target.value === SQLITE) return `${SQLITE}${meta.sink_folder}/${job}.db`;
    if (target.value === "") return `${meta.sink_folder}/${job}`;
    return !home || isDatabase(home) ? home : `${home.replace(/\/$/, "")}/${job}`;
  }

  /** What was typed stays. */
  function followName() {
    const next = { url: propose(), table: name.value.trim().replaceAll("-", "_") };
    if (url.value === proposed.url) url.value = next.url;
    if ((sink.table ?? "") === proposed.table) sink.table = next.table;
    Object.assign(proposed, next);
    showKeys();
  }

  function retarget() {
    url.value = proposed.url;
    followName();
  }

  /** @param {{ name: string }} added */
  async function adopt(added) {
    connections = (await get("connections")).connections;
    showTargets(added.name);
    retarget();
  }

  /** Without the keys that this kind of sink would refuse. They come back if the kind does. @returns {Table} */
  function values() {
    const isKeyed = KEYED_MODES.includes(String(sink.mode));
    const unfit = [
      ...(isTable() ? FOLDER_KEYS : ["table"]),
      ...(isKeyed && takesKeys() ? [] : MERGE_KEYS),
      ...(isKeyed && !takesKeys() ? ["mode"] : []),
    ];
    const connection = (target.value !== SQLITE && target.value) || undefined;
    const fitting = Object.entries(sink).filter(
      ([key]) => !unfit.includes(key) && !["url", "connection"].includes(key),
    );
    return { connection, url: address(), ...Object.fromEntries(fitting) };
  }

  /** @param {string} key @param {Look} [look] */
  function option(key, look) {
    /** @param {unknown} value */
    function change(value) {
      sink[key] = value;
      if (key === "mode" || key === "format") showKeys();
    }
    return optionField(schemaOf(meta, "sink", key), key, values()[key], change, look);
  }

  function showKeys() {
    const mode = String(values().mode ?? "append");
    const modes = ["snapshot", ...(takesKeys() ? KEYED_MODES : [])];
    const fields = [
      option(isTable() ? "table" : "format"),
      option("mode", { choices: modes.map((word) => [word, word]), help: MODE_HELP[mode] }),
      !isTable() && option("partition_by", { placeholder: "None", examples: columns }),
      KEYED_MODES.includes(mode) && [
        option("key", { label: "Key columns", placeholder: "a, b", examples: columns }),
        option("order_by", { examples: columns }),
        option("delete_when", { placeholder: "Never" }),
        option("full_dumps", { label: "Each file is the whole table" }),
      ],
    ];
    refill(
      keys,
      h("div", "pair", fields),
      option("lineage", { label: "Add the source file and load time to each row" }),
    );
  }

  showTargets(stored.target);
  followName();
  name.addEventListener("input", followName);
  const add = button("Add a connection", () => askConnection(meta, (added) => adopt(added).catch(complain)), {
    icon: "plus",
    kind: "square",
  });
  return { values, fields: [field("Write to", target, "", meta.writable && add), field("Destination", url), keys] };
}
