// The form for `[source]`, and the names that it takes.

import { describe, get, post } from "./api.js";
import { askFolder } from "./browse.js";
import { fill, h, refill } from "./dom.js";
import { counted, number } from "./format.js";
import { debounced, field, input, select } from "./forms.js";
import { icon } from "./icons.js";
import { loader } from "./loader.js";
import { optionField, optionGroup, schemaOf } from "./options.js";
import { ordered } from "./ordered.js";
import { askSource } from "./source-choice.js";
import { button, complain, notice, oneTabStop } from "./widgets.js";

/** @import { Draft } from "./draft.js" */
/** @import { Look } from "./options.js" */

// biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a job writes a parameter.
const MATCH_HELP = "A regex, with parameters such as `${date:yyyyMMdd}`. A named group becomes a column.";
/** @type {Record<string, Look>} */
const DELIVERY = {
  pick: {},
  start: { label: "First date" },
  settle: { label: "Settle for" },
  ready: { label: "Ready marker", placeholder: "None" },
  on_change: {},
  keep_versions: {},
};
/** @type {Record<string, Look>} */
const RARE = { id: { label: "Source id" }, identity: {}, lookback: {}, duplicates: {}, keep_deleted: {}, version: {} };
/** @type {Look} */
const AFTER = {
  label: "After loading",
  examples: ["keep", "delete", "move: done"],
  help: "`keep`, `delete` or `move: folder`",
};
/** What the daemon shows in place of a secret. */
const MASK = "***";

/** @param {Draft} draft @param {Context} context */
export function sourcePanel(draft, context) {
  const { meta, signal } = context;
  const element = h("div", "padded stack");
  /** @type {Dataset[]} */
  let datasets = [];
  const names = loader(
    signal,
    (stop) => post("match", draft.body(), stop),
    (reply) => matchList(reply, draft, setKeys),
    { classes: "stack tight" },
  );

  /** @param {Table} keys */
  function setKeys(keys) {
    draft.update({ source: { ...draft.values.source, ...keys } });
    render();
  }

  /** Only the place changes, with the keys that a dataset has brought along. @param {Table} place @param {Dataset} [from] */
  function moveTo(place, from) {
    const brought = from ? Object.keys(from.source) : ["connection"];
    const given = Object.entries(place).filter(([, value]) => value !== undefined);
    setKeys(Object.fromEntries([...brought.map((key) => [key, undefined]), ...given]));
  }

  /** @param {string} key @param {Look} [look] */
  function option(key, look) {
    return optionField(
      schemaOf(meta, "source", key),
      key,
      draft.values.source?.[key],
      (to, typing) => draft.set("source", key, to, typing),
      look,
    );
  }

  /** @param {Table} source */
  function folderFields(source) {
    const connection = source.connection ? String(source.connection) : undefined;
    const url = input({ class: "mono", value: source.url, oninput: () => draft.set("source", "url", url.value, true) });
    const match = input({ class: "mono", value: source.match, placeholder: "Every file" });
    match.addEventListener("input", () => draft.set("source", "match", match.value || undefined, true));
    const browse = () =>
      askFolder({ connection, job: draft.job, url: url.value.replace(/[^/]*\$\{.*/, "") || null }, (found) =>
        moveTo(found),
      );
    return [
      field("Folder", url, "", button("Browse", browse, { icon: "folder", kind: "square" })),
      field("Match", match, MATCH_HELP),
      option("recursive", { label: "Include subfolders" }),
    ];
  }

  /** @param {Dataset} dataset @param {Table} source */
  function versionField(dataset, source) {
    const { versions, source: latest } = dataset;
    const sources = [latest, ...versions.map((version) => version.source)];
    const labels = ["Follow the latest", ...versions.map(({ version, file }) => `Pin v${version}: ${file}`)];
    const menu = select(
      labels.map((label, place) => [String(place), label]),
      String(sources.findLastIndex((keys) => includes(source, keys))),
    );
    menu.addEventListener("change", () => moveTo(sources[Number(menu.value)], dataset));
    return field("Version", menu);
  }

  function render() {
    const source = draft.values.source ?? {};
    const dataset = datasets.find((each) =>
      [each, ...each.versions].some((version) => includes(source, version.source)),
    );
    const remote = source.connection || String(source.url).includes("://");
    const title = dataset?.name ?? String(source.connection ?? (remote ? "Server" : "Local folder"));
    const change = () => askSource(context, (chosen) => loadDatasets().then(() => moveTo(chosen, dataset)));
    // A key that is set stays in sight, or nobody could unset it.
    const isShown = (/** @type {[string, Look]} */ [key]) =>
      source[key] === undefined ? !dataset && !(key in RARE) : !(key in (dataset?.source ?? {}));
    const delivery = Object.entries({ ...DELIVERY, ...RARE }).filter(isShown);
    const hasAfter = isShown(["after", AFTER]);
    refill(
      element,
      h(
        "div",
        "row",
        icon(dataset ? "layers" : remote ? "server" : "folder", "info toned"),
        h("h3", "grow clip", title),
        button("Change", change, { kind: "compact" }),
      ),
      dataset ? versionField(dataset, source) : folderFields(source),
      names.element,
      optionGroup("Parameters", parameters(draft)),
      (delivery.length > 0 || hasAfter) &&
        optionGroup("Deliveries", [
          h(
            "div",
            "pair",
            delivery.map(([key, look]) => option(key, look)),
          ),
          hasAfter && option("after", AFTER),
        ]),
    );
  }

  async function loadDatasets() {
    try {
      ({ datasets } = await get("datasets", {}, signal));
    } catch (error) {
      complain(error);
    }
  }

  const listAgain = debounced(() => names.reload(), 120);
  let listed = draft.values;
  draft.on(
    "change",
    () => {
      if (draft.values.source !== listed.source || draft.values.params !== listed.params) listAgain();
      listed = draft.values;
      if (!element.querySelector(":is(input, select, textarea):focus")) render();
    },
    signal,
  );
  draft.on("busy", () => markSampled(names.element, draft.file), signal);
  loadDatasets().then(render);
  return element;
}

/** @param {Table} source @param {Table} keys */
const includes = (source, keys) =>
  Object.entries(keys).every(([key, value]) => JSON.stringify(source[key]) === JSON.stringify(value));

/** @param {HTMLElement} list @param {string | null} file */
function markSampled(list, file) {
  for (const each of list.querySelectorAll("[aria-pressed]")) each.ariaPressed = String(each.textContent === file);
}

/** @param {Matches} matches @param {Draft} draft @param {(keys: Table) => void} setKeys */
function matchList({ problems, url, pattern, listed, matched, suggested, earlier, files }, draft, setKeys) {
  if (problems.length > 0) return problems.map((problem) => notice("bad", describe(problem)));
  const source = draft.values.source ?? {};
  const lines = files.map(({ file, matched: taken, reason }) => {
    const content = [taken ? icon("check", "good toned") : icon("dash"), h("span", "clip", file)];
    if (!taken)
      return h("li", {}, h("span", { class: "muted", title: reason }, content, h("span", "unseen", "not taken")));
    function onclick() {
      draft.file = draft.file === file ? null : file;
      draft.refresh();
    }
    return h(
      "li",
      {},
      h(
        "button",
        { type: "button", title: `Preview only ${file}`, "aria-pressed": draft.file === file, onclick },
        content,
      ),
    );
  });
  const filledIn = [String(source.url).includes("${") && url, String(source.match).includes("${") && pattern].filter(
    Boolean,
  );
  const offer =
    suggested &&
    !source.match &&
    listed > 1 &&
    button("Suggest", () => setKeys({ match: suggested }), { kind: "compact quiet" });
  return [
    filledIn.map((text) => h("p", "muted small break", "Now: ", h("code", {}, text))),
    h(
      "div",
      "row",
      h("p", { class: "grow small strong", role: "status" }, `Takes ${number(matched)} of ${counted(listed, "file")}`),
      offer,
    ),
    earlier &&
      h(
        "div",
        "stack tight",
        notice("warn", `Too early for this job: ${counted(earlier.files, "file")}.`),
        button(`Start at ${earlier.start}`, () => setKeys({ start: earlier.start }), { kind: "compact" }),
      ),
    lines.length > 0 && oneTabStop(h("ul", { class: "names", "aria-label": "Files in the source" }, lines)),
  ];
}

/** @param {Draft} draft */
function parameters(draft) {
  const pairs = Object.entries(draft.values.params ?? {});
  const list = h("div", "stack tight");
  const store = (typingIn = "") => draft.update({ params: ordered(pairs.filter(([name]) => name)) }, typingIn);

  /** @param {[string, unknown]} pair */
  function line(pair) {
    const isSecret = String(pair[1]).includes(MASK);
    const boxes = ["Name", "Value"].map((label, side) => {
      const box = input({ value: pair[side], placeholder: label, "aria-label": `${label} of the parameter` });
      // Under another name, its value would be lost or shown.
      if (isSecret && side === 0) Object.assign(box, { readOnly: true, title: "Rename a secret in the job's file" });
      box.addEventListener("input", () => {
        pair[side] = box.value;
        store("params");
      });
      return box;
    });
    function remove() {
      pairs.splice(pairs.indexOf(pair), 1);
      store();
    }
    return h(
      "div",
      "row",
      boxes,
      button("Remove the parameter", remove, { icon: "close", kind: "square compact quiet" }),
    );
  }

  function add() {
    pairs.push(["", ""]);
    fill(list, pairs.map(line));
    list.lastElementChild?.querySelector("input")?.focus();
  }
  fill(list, pairs.map(line));
  return [list, h("div", {}, button("Add a parameter", add, { icon: "plus", kind: "compact" }))];
}
