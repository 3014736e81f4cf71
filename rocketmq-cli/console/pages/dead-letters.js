import { call } from "../api.js";
import { ask, field, input } from "../dialogs.js";
import { h, href } from "../dom.js";
import * as format from "../format.js";
import { badge, button, card, empty, groupLink, heading, table } from "../widgets.js";
import { messageTable } from "./messages.js";

/** So that no call takes long, however many wait. */
const REDRIVEN_IN_A_CALL = 500;

export async function deadLetterQueues() {
  const list = table(
    await call("dead_letter_queues"),
    [
      ["Group", ({ group }) => h("a", { href: href("letters", { group }) }, group), "wide"],
      ["Waiting", ({ waiting }) => badge(format.count(waiting), waiting ? "bad" : ""), "number"],
      ["", ({ group }) => h("a", { class: "button small", href: href("letters", { group }) }, "See them")],
      [
        "",
        ({ group, waiting }) => waiting > 0 && button("Redrive", () => redrive(group, waiting), { kind: "small" }),
        "number",
      ],
    ],
    empty("ok", "No dead letters", "A message ends up here when a group has used up its retries."),
  );
  return [heading("Dead letters", "Messages that a group has given up on"), card("", "", list)];
}

/** @param {Record<string, string>} parameters */
export async function deadLetters({ group = "" }) {
  const [letters, queues] = await Promise.all([call("dead_letters", { group }), call("dead_letter_queues")]);
  const waiting = queues.find((queue) => queue.group === group)?.waiting ?? letters.length;
  return [
    heading(
      "Dead letters",
      [`${format.count(waiting)} waiting in `, groupLink(group)],
      waiting > 0 && button("Discard", () => discard(group, waiting), { kind: "danger" }),
      waiting > 0 && button("Redrive", () => redrive(group, waiting), { kind: "primary", symbol: "redo" }),
    ),
    card(
      "Oldest first",
      letters.length < waiting ? `the first ${letters.length}` : "",
      messageTable(letters, empty("ok", "None is waiting")),
    ),
  ];
}

/** @param {number} waiting */
const howMany = (waiting) =>
  field(
    "How many",
    input("count", { type: "number", min: 1, max: waiting, value: waiting, required: true }),
    "the oldest first",
  );

/**
 * @param {string} group
 * @param {number} waiting
 */
function redrive(group, waiting) {
  const others = h(
    "label",
    { class: "check" },
    input("others", { type: "checkbox" }),
    "Other groups too: go ahead even if they get these a second time",
  );
  const question = { title: "Redrive dead letters", about: `They are delivered to ${group} again.`, verb: "Redrive" };
  ask({ ...question, fields: [howMany(waiting), others] }, async (values) => {
    let done = 0;
    for (let more = true; more && done < Number(values.count); ) {
      const count = Math.min(Number(values.count) - done, REDRIVEN_IN_A_CALL);
      const redriven = await call("redrive", { group, redrive: { count, other_groups_too: Boolean(values.others) } });
      [done, more] = [done + redriven, redriven === count];
    }
    return `Redrove ${format.counted(done, "message")}`;
  });
}

/**
 * @param {string} group
 * @param {number} waiting
 */
function discard(group, waiting) {
  const question = { title: "Discard dead letters", about: `${group} will not get them again.`, verb: "Discard" };
  ask({ ...question, isDangerous: true, fields: [howMany(waiting)] }, async ({ count }) => {
    return `Discarded ${format.counted(await call("discard", { group, count: Number(count) }), "message")}`;
  });
}
