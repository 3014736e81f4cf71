// The frame around the pages: signing in, choosing a page by the address, and keeping it fresh.

import { FORBIDDEN, isSignedIn, signIn, signOut, statusOf, UNAUTHORIZED, user } from "./api.js";
import { field, form, input } from "./dialogs.js";
import { h, href, morph, refresh } from "./dom.js";
import * as format from "./format.js";
import { cluster } from "./pages/cluster.js";
import { deadLetterQueues, deadLetters } from "./pages/dead-letters.js";
import { group, groups } from "./pages/groups.js";
import { messages } from "./pages/messages.js";
import { keepSampling, overview } from "./pages/overview.js";
import { pending } from "./pages/pending.js";
import { topic, topics } from "./pages/topics.js";
import { button, card, empty, icon } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{ load: (parameters: Record<string, string>) => Promise<Child[]>, section: string, period: number }} Page */

const TICK = 2000;

/** @type {[string, string, import("./widgets.js").Icon][]} */
const SECTIONS = [
  ["overview", "Overview", "overview"],
  ["topics", "Topics", "topics"],
  ["groups", "Groups", "groups"],
  ["messages", "Messages", "messages"],
  ["pending", "Pending", "pending"],
  ["dead", "Dead letters", "dead"],
  ["cluster", "Cluster", "cluster"],
];

/** @type {Page} */
const HOME = { load: overview, section: "overview", period: TICK };

/** Pages that read messages stand still: brokers count those reads as deliveries. @type {Map<string, Page>} */
const PAGES = new Map([
  ["topics", { load: topics, section: "topics", period: 2 * TICK }],
  ["topic", { load: topic, section: "topics", period: TICK }],
  ["groups", { load: groups, section: "groups", period: 2 * TICK }],
  ["group", { load: group, section: "groups", period: TICK }],
  ["messages", { load: messages, section: "messages", period: Infinity }],
  ["pending", { load: pending, section: "pending", period: 2 * TICK }],
  ["dead", { load: deadLetterQueues, section: "dead", period: 2 * TICK }],
  ["letters", { load: deadLetters, section: "dead", period: Infinity }],
  ["cluster", { load: cluster, section: "cluster", period: 3 * TICK }],
]);

/** Counts loads, so that a slow one cannot cover a later one. */
let loads = 0;
/** Counts moves to another address. Each gets new elements, and so empty controls. */
let visits = 0;
/** When the page is next loaded unasked. */
let dueAt = Infinity;

function route() {
  const [name, query] = location.hash.slice(1).split("?");
  return { page: PAGES.get(name) ?? HOME, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

const brand = () => h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "RocketMQ");

/** @param {HTMLElement} app */
const show = (app) => morph(document.getElementById("app") ?? document.body, app);

/**
 * @param {Page} page
 * @param {Child[]} content
 * @param {boolean} isConnected
 */
function showPage(page, content, isConnected) {
  const links = SECTIONS.map(([name, label, symbol]) =>
    h("a", { href: href(name), "aria-current": name === page.section && "page" }, icon(symbol), label),
  );
  const footer = h(
    "footer",
    {},
    h(
      "span",
      { class: isConnected ? "state good" : "state bad" },
      isConnected ? (user() ?? "Connected") : "Disconnected",
    ),
    user() && button("Sign out", signOut, { kind: "small" }),
  );
  show(
    h(
      "div",
      { id: "app" },
      h("aside", {}, brand(), h("nav", {}, links), footer),
      h("main", { id: `visit-${visits}` }, content),
    ),
  );
  document.title = `${document.querySelector("h1")?.textContent ?? "Console"} · RocketMQ`;
}

function showSignIn() {
  const fields = [
    field("User", input("username", { required: true, autofocus: true, autocomplete: "username" })),
    field("Password", input("password", { required: true, type: "password", autocomplete: "current-password" })),
  ];
  const entry = form(fields, [h("button", { class: "primary" }, "Sign in")], ({ username, password }) =>
    signIn({ username, password }).then(refresh),
  );
  const about = h("p", {}, "Sign in as one of the broker’s users. You can do here what it can do.");
  show(h("div", { id: "app", class: "door" }, h("section", { class: "card" }, brand(), about, entry)));
}

async function load() {
  const [{ page, parameters }, turn, hadSession] = [route(), ++loads, isSignedIn()];
  dueAt = Infinity;
  try {
    if (!hadSession) await signIn();
    const content = await page.load(parameters);
    if (turn !== loads) return;
    showPage(page, content, true);
    dueAt = Date.now() + page.period;
  } catch (error) {
    const status = statusOf(error);
    if (turn !== loads) return;
    if (status === UNAUTHORIZED) return hadSession ? refresh() : showSignIn();
    const isDenied = status === FORBIDDEN;
    const why = empty(
      isDenied ? "lock" : "problem",
      isDenied ? "You may not see this" : "This page could not be loaded",
      format.sentence(error),
    );
    showPage(page, [card("", "", why)], status !== 0);
    // Each denial is a line in the audit log.
    dueAt = isDenied ? Infinity : Date.now() + TICK;
  }
}

addEventListener("refresh", load);
addEventListener("hashchange", () => {
  visits++;
  scrollTo(0, 0);
  load();
});
setInterval(() => {
  if (document.hidden) return;
  if (Date.now() >= dueAt) load();
  if (route().page !== HOME && isSignedIn()) keepSampling(TICK);
}, TICK / 8);
load();
