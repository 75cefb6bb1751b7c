// The job that is being edited, its undo history, and the preview that follows it.

import { describe, newestOnly, post } from "./api.js";
import { parseOrdered } from "./ordered.js";
import { joinRecipe, splitRecipe } from "./recipe.js";
import { go, link } from "./router.js";
import { messageOf } from "./widgets.js";

/** @typedef {StoredDraft & { past: Values[] }} Unsaved */

const TYPING_PAUSE_MS = 250;
const UNDO_STEPS = 50;

/** @param {string | null} job */
const storageKey = (job) => (job === null ? "new-draft" : `draft:${job}`);

/** Unsaved work survives a reload, for as long as the browser's tab lives. @param {string | null} job @returns {Unsaved | null} */
const unsaved = (job) => parseOrdered(sessionStorage.getItem(storageKey(job)) ?? "null");

export const hasNewDraft = () => unsaved(null) !== null;

/** Opens the workspace on a new job. Undo brings back the one that it replaces. @param {Table} source */
export function startDraft(source) {
  const before = unsaved(null);
  sessionStorage.setItem(
    storageKey(null),
    JSON.stringify({ revision: null, values: { source }, past: before ? [before.values] : [] }),
  );
  go(link(["draft"]));
}

/** Its events are `change` for the values, `busy` when a preview is asked for, and `preview` when one has come. */
export class Draft extends EventTarget {
  /** The last preview without problems. @type {Preview | null} */
  preview = null;
  /** @type {Problem[]} */
  problems = [];
  /** The one file to sample. @type {string | null} */
  file = null;
  /** How many steps the preview applies, if not all. @type {number | null} */
  stepsShown = null;
  /** @type {Values[]} */
  future = [];
  #saved;
  #nextRequest;
  #signal;
  #timer = 0;
  #typingIn = "";

  /** @param {string | null} job @param {StoredDraft} saved @param {AbortSignal} signal */
  constructor(job, saved, signal) {
    super();
    const kept = unsaved(job);
    this.job = job;
    this.revision = (kept ?? saved).revision;
    this.values = (kept ?? saved).values;
    /** The keys of the file that the console cannot change. */
    this.fileOnly = saved.kept ?? [];
    /** The template that the job extends, and the keys whose values come from it. */
    this.template = saved.extends ?? null;
    this.inherited = saved.inherited ?? [];
    this.past = kept?.past ?? [];
    this.#saved = JSON.stringify(saved.values);
    this.#signal = signal;
    this.#nextRequest = newestOnly(signal);
  }

  get changed() {
    return JSON.stringify(this.values) !== this.#saved;
  }

  get recipe() {
    return this.values.transform?.recipe ?? "";
  }

  /** The whole job, as requests carry it. */
  body(values = this.values) {
    return { job: this.job, revision: this.revision, values };
  }

  /** As `body`, narrowed to the file and the steps that are being looked at. */
  sample() {
    if (this.stepsShown === null) return { ...this.body(), file: this.file };
    const recipe = joinRecipe({ steps: splitRecipe(this.recipe).steps.slice(0, this.stepsShown), below: [] });
    return { ...this.body(withRecipe(this.values, recipe)), file: this.file };
  }

  /** @param {"change" | "busy" | "preview"} event @param {() => void} listener @param {AbortSignal} [signal] */
  on(event, listener, signal) {
    this.addEventListener(event, listener, { signal });
  }

  /** @param {Values} changes Whole sections. @param {string} [typingIn] A run of keystrokes in one field is one change. */
  update(changes, typingIn = "") {
    this.#record({ ...this.values, ...changes }, typingIn);
    this.refresh({ wait: typingIn ? TYPING_PAUSE_MS : 0 });
  }

  /** @param {"source" | "read"} section @param {string} key @param {unknown} value */
  set(section, key, value, typing = false) {
    this.update({ [section]: { ...this.values[section], [key]: value } }, typing ? `${section}.${key}` : "");
  }

  /** @param {string} recipe */
  setRecipe(recipe) {
    this.update(withRecipe(this.values, recipe));
  }

  /** Throws, and changes nothing, if the recipe would be broken by it. @param {(recipe: string) => string} edit */
  async tryRecipe(edit) {
    const [before, file] = [this.values, this.file];
    const values = withRecipe(before, edit(this.recipe));
    /** @type {Preview} */
    const reply = await post("draft/preview", { ...this.body(values), file }, this.#signal);
    const known = this.problems.map(describe);
    const faults = reply.problems
      .filter((problem) => problem.recipe_line !== null)
      .map(describe)
      .filter((fault) => !known.includes(fault));
    if (faults.length > 0) throw new Error(faults.join("\n"));
    if (this.values !== before || this.file !== file) return this.setRecipe(edit(this.recipe));
    clearTimeout(this.#timer);
    this.#nextRequest();
    this.#record(values);
    this.#accept(reply);
  }

  /** @param {string} statement */
  addStep(statement) {
    return this.tryRecipe((recipe) => `${recipe.trim() ? `${recipe.trimEnd()}\n` : ""}${statement}\n`);
  }

  undo() {
    this.#travel(this.past, this.future);
  }

  redo() {
    this.#travel(this.future, this.past);
  }

  forget() {
    sessionStorage.removeItem(storageKey(this.job));
  }

  refresh({ wait = 0, fresh = false } = {}) {
    clearTimeout(this.#timer);
    const signal = this.#nextRequest();
    this.dispatchEvent(new Event("busy"));
    this.#timer = setTimeout(async () => {
      const reply = await post("draft/preview", { ...this.sample(), fresh }, signal).catch((error) => ({
        problems: [{ message: messageOf(error), fix: null, key: null, recipe_line: null }],
      }));
      if (!signal.aborted) this.#accept(reply);
    }, wait);
  }

  /** @param {Values[]} from @param {Values[]} to */
  #travel(from, to) {
    const values = from.pop();
    if (!values) return;
    to.push(this.values);
    this.#typingIn = "";
    this.#become(values);
    this.refresh();
  }

  /** @param {Values} values */
  #record(values, typingIn = "") {
    if (!typingIn || typingIn !== this.#typingIn) this.past = [...this.past.slice(1 - UNDO_STEPS), this.values];
    this.#typingIn = typingIn;
    this.future = [];
    this.#become(values);
  }

  /** @param {Values} values */
  #become(values) {
    if (values.source !== this.values.source) this.file = null;
    this.values = values;
    this.stepsShown = null;
    if (this.changed)
      sessionStorage.setItem(
        storageKey(this.job),
        JSON.stringify({ revision: this.revision, values, past: this.past.slice(-3) }),
      );
    else this.forget();
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Preview} reply */
  #accept(reply) {
    this.problems = reply.problems;
    if (reply.problems.length === 0) this.preview = reply;
    this.dispatchEvent(new Event("preview"));
  }
}

/** @param {Values} values @param {string} recipe @returns {Values} */
function withRecipe(values, recipe) {
  return { ...values, transform: recipe.trim() ? { recipe } : undefined };
}
