// What a save will do to the rows that have loaded, and the offer to rebuild them.

import { post } from "./api.js";
import { h, refill } from "./dom.js";
import { checkbox, debounced } from "./forms.js";
import { complain, notice } from "./widgets.js";

const TYPING_PAUSE_MS = 250;

/** @param {() => object} body The draft as the form has it now. */
export async function effectsView(body) {
  const element = h("div", { class: "outcome stack tight", "aria-live": "polite" });
  /** @type {Effects} */
  let shown = { effects: [], can_rebuild: false, notes: [] };
  let isTicked = false;
  let asked = 0;

  async function update() {
    const mine = ++asked;
    /** @type {Effects} */
    const reply = await post("draft/effects", body());
    if (mine === asked && JSON.stringify(reply) !== JSON.stringify(shown)) show(reply);
    return reply;
  }

  /** @param {Effects} reply */
  function show(reply) {
    shown = reply;
    const tick = (/** @type {boolean} */ on) => {
      isTicked = on;
    };
    refill(
      element,
      reply.notes.map((note) => notice("info", note)),
      reply.effects.map((effect) => notice("warn", effect)),
      reply.can_rebuild && checkbox("Rebuild the loaded rows under the new settings", isTicked, tick),
    );
  }

  /** Throws if the form has come to have other effects than those that were on show. */
  async function requireSeen() {
    const seen = shown.effects;
    if ((await update()).effects.some((effect) => !seen.includes(effect)))
      throw new Error("Nothing is saved yet. Read what this will do, and save again.");
  }

  await update();
  return {
    element,
    requireSeen,
    follow: debounced(() => element.isConnected && update().catch(complain), TYPING_PAUSE_MS),
    wantsRebuild: () => isTicked && shown.can_rebuild,
  };
}
