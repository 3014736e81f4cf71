// The parts that pages are made of.

import { h, href, refresh, svg } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "info" | ""} Tone */

const ICONS = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  topics: "M12 3 3 8l9 5 9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  groups:
    "M12.5 8a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0M2.5 20a6.5 5.5 0 0 1 13 0M16 4.7a3.5 3.5 0 0 1 0 6.6M18 15a6 5.5 0 0 1 3.5 5",
  messages: "M5 5h14a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2M3.5 7.5l8.5 6 8.5-6",
  pending: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 7v5l3 2",
  dead: "M3 5h18v4H3zM5 9v10h14V9M10 13h4",
  cluster: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  send: "M21 3 3 10.5l7.5 3L13.5 21zM10.5 13.5 21 3",
  plus: "M12 5v14M5 12h14",
  search: "M18 11a7 7 0 1 1-14 0 7 7 0 0 1 14 0M16 16l5 5",
  redo: "M20 5v5h-5M19.5 10A8 8 0 1 0 20 14",
  ok: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M8 12.5l3 3 5-6",
  warning: "M12 4 2.5 20h19zM12 10v4M12 17h.01",
  problem: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M9 9l6 6M15 9l-6 6",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
};
/** @typedef {keyof typeof ICONS} Icon */

/** A listing shows this many topics or groups. Searching finds the others. */
export const LISTED = 200;

/** @param {Icon} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

/**
 * @param {string} title
 * @param {Child | Child[]} about
 * @param {Child[]} actions
 */
export const heading = (title, about, ...actions) =>
  h("header", {}, h("div", {}, h("h1", {}, title), h("p", {}, about)), h("div", { class: "actions" }, actions));

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {{ kind?: "primary" | "danger" | "small", symbol?: Icon }} style
 */
export const button = (label, onclick, { kind, symbol } = {}) =>
  h("button", { type: "button", class: kind, onclick }, symbol && icon(symbol), label);

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} text */
export const code = (text) => h("span", { class: "mono" }, text);

/** @param {string} topic */
export const topicLink = (topic) => h("a", { href: href("topic", { topic }) }, topic);

/** @param {string} group */
export const groupLink = (group) => h("a", { href: href("group", { group }) }, group);

/** @param {number | null | undefined} millis */
export const when = (millis) => h("span", { title: millis ? format.time(millis) : undefined }, format.relative(millis));

/**
 * @param {number} share from 0 to 1
 * @param {Tone | "lag"} tone
 */
export const bar = (share, tone) =>
  svg(
    "svg",
    { class: `bar ${tone}`, "aria-hidden": "true" },
    svg("rect", { width: `${Math.min(1, share || 0) * 100}%`, height: "100%", rx: 3 }),
  );

/** @param {{ label: string, value: string, unit?: string, link?: string, tone?: Tone }[]} figures */
export const tiles = (figures) =>
  h(
    "div",
    { class: "tiles" },
    figures.map(({ label, value, unit, link, tone = "" }) =>
      h(
        link ? "a" : "div",
        { class: `card tile ${tone}`, href: link },
        h("span", {}, label),
        h("b", {}, value, unit && h("small", {}, unit)),
      ),
    ),
  );

/**
 * @param {string} title
 * @param {string} note
 * @param {Child} content
 */
export const card = (title, note, content) =>
  h(
    "section",
    { class: "card" },
    title && h("div", { class: "title" }, h("h2", {}, title), h("span", { class: "note" }, note)),
    content,
  );

/** @param {Child[]} cards */
export const columns = (...cards) => h("div", { class: "columns" }, cards);

/**
 * @param {Icon} symbol
 * @param {string} title
 * @param {Child[]} advice
 */
export const empty = (symbol, title, ...advice) =>
  h(
    "div",
    { class: "empty" },
    icon(symbol),
    h("h3", {}, title),
    advice.map((line) => (typeof line === "string" ? h("p", {}, line) : line)),
  );

/**
 * @param {"warning" | "problem"} level
 * @param {string} title
 * @param {string[]} lines
 */
export const notice = (level, title, ...lines) =>
  h(
    "div",
    { class: `notice ${level}`, role: "alert" },
    icon(level),
    h(
      "div",
      {},
      h("b", {}, title),
      lines.map((line) => h("p", {}, line)),
    ),
  );

/**
 * A table, or `otherwise` if there are no rows. A column is a title, what a row has there, and a class.
 * @template R
 * @param {R[]} rows
 * @param {[string, (row: R) => Child | Child[], ("number" | "wide" | "gauge")?][]} layout
 * @param {Child} otherwise
 */
export function table(rows, layout, otherwise = null) {
  if (rows.length === 0) return otherwise;
  const titles = layout.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title));
  const lines = rows.map((row) =>
    h(
      "tr",
      {},
      layout.map(([, cell, kind]) => h("td", { class: kind }, cell(row))),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines)));
}

/**
 * The controls of a listing, whose state is in the page's address.
 * @param {"topics" | "groups"} page
 * @param {Record<string, string>} parameters
 * @param {{ rows: unknown[], total: number }} listing
 */
export function listControls(page, { matching = "", all }, { rows, total }) {
  /** @param {Event & { currentTarget: HTMLElement }} event */
  const oninput = ({ currentTarget }) => {
    const [text, box] = currentTarget.querySelectorAll("input");
    history.replaceState(null, "", href(page, { matching: text.value, all: box.checked ? "yes" : "" }));
    refresh();
  };
  const size = format.counted(total, page.slice(0, -1));
  return h(
    "div",
    { class: "controls", oninput },
    h("input", { type: "search", placeholder: `Search ${page}`, "aria-label": `Search ${page}`, value: matching }),
    h("label", { class: "check" }, h("input", { type: "checkbox", checked: Boolean(all) }), "Show built-in"),
    h("span", { class: "note" }, rows.length < total ? `The first ${rows.length} of ${size}` : size),
  );
}
