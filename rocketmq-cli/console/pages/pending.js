import { call } from "../api.js";
import * as format from "../format.js";
import { badge, card, code, empty, heading, table, topicLink, when } from "../widgets.js";

/**
 * @param {unknown[]} listed
 * @param {number} total
 */
const extent = (listed, total) =>
  listed.length > 0 && listed.length < total ? `the first of ${format.count(total)}` : "";

export async function pending() {
  const [timers, halves, totals] = await Promise.all([call("timers"), call("transactions"), call("overview")]);
  const transactions = table(
    halves,
    [
      ["Begun", (half) => when(half.stored_at)],
      ["Topic", (half) => topicLink(half.topic)],
      ["Producer group", (half) => half.producer_group],
      ["Id", (half) => code(half.id), "wide"],
      ["Asked", (half) => (half.checks ? badge(format.counted(half.checks, "time"), "warn") : "not yet"), "number"],
      ["Next check", (half) => when(half.due), "number"],
    ],
    empty("ok", "No transaction is open", "A half message waits here until its producer commits it or rolls it back."),
  );
  const due = table(
    timers,
    [
      ["Fires", (timer) => when(timer.due)],
      ["Due", (timer) => format.time(timer.due)],
      ["Topic", (timer) => topicLink(timer.topic)],
      ["Id", (timer) => code(timer.id), "wide"],
      ["Set", (timer) => when(timer.stored_at), "number"],
    ],
    empty("pending", "No timer is pending", "A delayed message or a retry waits here until it is due."),
  );
  return [
    heading("Pending", "Messages that are stored, and that consumers cannot see yet"),
    card("Open transactions", extent(halves, totals.transactions), transactions),
    card("Timers", extent(timers, totals.timers), due),
  ];
}
