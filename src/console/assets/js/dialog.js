import { fill, h, uniqueId } from "./dom.js";
import { button, messageOf, notice, prose, whileBusy } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{ label: string, run: () => Promise<Child> }} Aside An action that leaves the dialog open and shows its result. */

/**
 * A modal form. It closes when `submit` succeeds, and shows the error when it throws. `pinned` stays in sight
 * however far the body scrolls.
 * @param {{ title: string, text?: string, body?: Child, pinned?: Child, confirm?: string, submit?: (closed: AbortSignal) => unknown, aside?: Aside, wide?: boolean }} parts
 */
export function openDialog({ title, text, body, pinned, confirm, submit, aside, wide }) {
  const opener = document.activeElement;
  const heading = h("h2", { id: uniqueId() }, title);
  const closing = new AbortController();
  const outcome = h("div", { class: "outcome", "aria-live": "polite" });
  const onlyAction = confirm ? undefined : aside;
  const confirmButton = h("button", { type: "submit", class: "button primary" }, confirm ?? onlyAction?.label);

  /** @param {() => Promise<Child>} action */
  async function attempt(action) {
    fill(outcome);
    fill(outcome, await action().catch((error) => notice("bad", messageOf(error))));
  }
  async function submitAndClose() {
    await submit?.(closing.signal);
    dialog.close();
    return null;
  }
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    whileBusy(confirmButton, () => attempt(onlyAction?.run ?? submitAndClose));
  }

  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { onsubmit },
    h("header", "stack tight", heading, text && h("div", "muted", prose(text))),
    h("div", "body stack", body),
    pinned,
    outcome,
    h(
      "footer",
      "row wrap",
      aside &&
        !onlyAction && [button(aside.label, () => form.reportValidity() && attempt(aside.run)), h("span", "grow")],
      button(confirm ? "Cancel" : "Close", () => dialog.close()),
      (confirm || onlyAction) && confirmButton,
    ),
  );
  const dialog = h("dialog", { class: wide ? "wide" : null, "aria-labelledby": heading.id }, form);
  dialog.addEventListener("close", () => {
    closing.abort();
    dialog.remove();
    if (opener && !opener.isConnected && document.activeElement === document.body) successorOf(opener)?.focus();
  });
  document.body.append(dialog);
  dialog.showModal();
  if (document.activeElement instanceof HTMLInputElement) document.activeElement.select();
}

/** The browser gives the focus back only if what the dialog changed has not redrawn its button. @param {Element} gone */
function successorOf(gone) {
  const label = (/** @type {Element} */ control) => control.ariaLabel ?? control.textContent;
  return [...document.querySelectorAll("button")].find((control) => label(control) === label(gone));
}
