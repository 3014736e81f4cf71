// Forms and details that open over a page.

import { h, refresh, valuesOf } from "./dom.js";
import * as format from "./format.js";
import { button, icon, notice } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */

const TOAST_MILLIS = 5000;

/**
 * @param {"form" | "drawer"} kind
 * @param {string} title
 * @param {(close: () => void) => Child | Child[]} content
 */
export function open(kind, title, content) {
  const dialog = h("dialog", { class: kind, "aria-label": title, closedby: kind === "drawer" && "any" });
  dialog.addEventListener("close", () => dialog.remove());
  dialog.append(
    h(
      "div",
      {},
      h("h2", {}, title),
      content(() => dialog.close()),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) =>
  h("label", { class: "field" }, h("span", {}, label, hint && h("small", {}, hint)), control);

/**
 * @param {string} name
 * @param {import("./dom.js").Attributes} attributes
 */
export const input = (name, attributes = {}) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });

/** @param {Child[]} fields */
export const row = (...fields) => h("div", { class: "row" }, fields);

/**
 * A form that shows why it failed, and cannot be sent twice at once.
 * @param {Child[]} fields
 * @param {Child[]} buttons
 * @param {(values: Record<string, string>) => Promise<unknown>} submit
 */
export function form(fields, buttons, submit) {
  const trouble = h("div", { class: "trouble" });
  const all = h("fieldset", {}, fields, trouble, h("div", { class: "actions" }, buttons));
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const values = valuesOf(event.target);
    all.disabled = true;
    await submit(values).catch((error) => trouble.replaceChildren(notice("problem", format.sentence(error))));
    all.disabled = false;
  };
  return h("form", { onsubmit }, all);
}

/**
 * Asks before a change. `act` makes it, and says what it has done.
 * @param {{ title: string, about?: string, verb: string, isDangerous?: boolean, fields?: Child[] }} question
 * @param {(values: Record<string, string>) => Promise<string>} act
 */
export function ask({ title, about, verb, isDangerous, fields = [] }, act) {
  open("form", title, (close) => [
    about && h("p", {}, about),
    form(
      fields,
      [button("Cancel", close), h("button", { class: isDangerous ? "primary danger" : "primary" }, verb)],
      async (values) => {
        const toast = h("div", {}, icon("ok"), await act(values).finally(refresh));
        close();
        document.getElementById("toasts")?.append(toast);
        setTimeout(() => toast.remove(), TOAST_MILLIS);
      },
    ),
  ]);
}
