import { call } from "../api.js";
import { chart, growth, latest } from "../chart.js";
import { ask, field, input, row } from "../dialogs.js";
import { h, href } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  button,
  card,
  columns,
  empty,
  groupLink,
  heading,
  LISTED,
  listControls,
  table,
  tiles,
  topicLink,
  when,
} from "../widgets.js";
import { compose } from "./messages.js";

const TYPES = ["mixed", "normal", "fifo", "delay", "transaction", "priority", "lite"];

/** @param {import("../api.js").Topic} topic */
const traits = ({ type, permission, is_compacted, retention_hours }) => [
  badge(type.toLowerCase()),
  permission !== "read-write" && badge(permission, "warn"),
  is_compacted && badge("compacted", "info"),
  retention_hours !== null && badge(`kept for ${format.span(retention_hours * 3600)}`, "info"),
];

/** @param {Record<string, string>} parameters */
export async function topics(parameters) {
  const listing = await call("topics", { matching: parameters.matching, all: Boolean(parameters.all), limit: LISTED });
  const list = table(
    listing.rows,
    [
      ["Topic", (topic) => topicLink(topic.name)],
      ["Type", traits],
      ["Queues", (topic) => format.count(topic.queue_count), "number"],
      ["Messages", (topic) => format.count(topic.messages), "number"],
      ["Sent/s", (topic) => format.rate(topic.sends_per_second), "number"],
      ["Last message", (topic) => when(topic.last_message_at), "number"],
    ],
    parameters.matching
      ? empty("search", "No topic has that in its name")
      : empty("topics", "No topics yet", "The first message to a topic creates it."),
  );
  return [
    heading(
      "Topics",
      "Rates are over the last minute",
      button("New topic", create, { kind: "primary", symbol: "plus" }),
    ),
    listControls("topics", parameters, listing),
    card("", "", list),
  ];
}

/** @param {Record<string, string>} parameters */
export async function topic({ topic = "" }) {
  const detail = await call("topic", { topic });
  const sent = growth(`sent to ${topic}`, detail.published ?? 0, detail.sends_per_second ?? 0);
  const groups = table(
    detail.groups,
    [
      ["Group", (lag) => groupLink(lag.group)],
      ["Lag", (lag) => format.count(lag.lag), "number"],
      ["In flight", (lag) => format.count(lag.in_flight), "number"],
      ["Has reached", (lag) => when(lag.reached), "number"],
    ],
    empty("groups", "No group consumes this topic"),
  );
  const queues = table(detail.queues, [
    ["Broker", (queue) => queue.broker],
    ["Queue", (queue) => String(queue.queue), "number"],
    ["Start", (queue) => format.count(queue.start), "number"],
    ["End", (queue) => format.count(queue.end), "number"],
    ["Last message", (queue) => when(queue.last_message_at), "number"],
  ]);
  return [
    heading(
      topic,
      traits(detail),
      button("Purge", () => purge(topic), { kind: "danger" }),
      button("Delete", () => remove(topic), { kind: "danger" }),
      h("a", { class: "button", href: href("messages", { topic }) }, "See messages"),
      button("Send a message", () => compose(topic), { kind: "primary", symbol: "send" }),
    ),
    tiles([
      { label: "Messages", value: format.count(detail.messages) },
      { label: "Sent", value: format.rate(latest(sent)), unit: "/s" },
      { label: "Queues", value: format.count(detail.queue_count) },
      { label: "Last message", value: format.relative(detail.last_message_at) },
    ]),
    columns(
      chart("Traffic", "messages a second", [{ label: "Sent", samples: sent, tone: "in" }]),
      card("Groups", "", groups),
    ),
    card("Queues", "", queues),
  ];
}

function create() {
  const fields = [
    field("Name", input("topic", { required: true, autofocus: true })),
    row(
      field(
        "Type",
        h(
          "select",
          { name: "kind" },
          TYPES.map((type) => h("option", {}, type)),
        ),
      ),
      field("Queues", input("queues", { type: "number", min: 1, value: 8, required: true }), "on each broker"),
    ),
    field("Retention", input("retention", { placeholder: "The broker’s" }), "such as 12h or 30d"),
  ];
  ask({ title: "New topic", verb: "Create", fields }, async ({ topic, kind, queues, retention }) => {
    await call("create_topic", { topic, change: { kind, queues: Number(queues), retention: retention || null } });
    location.hash = href("topic", { topic });
    return `Created ${topic}`;
  });
}

/** @param {string} topic */
function purge(topic) {
  const about = "Every message in it is removed for good. Its settings and groups stay.";
  ask({ title: `Purge ${topic}?`, about, verb: "Purge", isDangerous: true }, async () => {
    await call("purge_topic", { topic });
    return `Purged ${topic}`;
  });
}

/** @param {string} topic */
function remove(topic) {
  const about = "Its messages, timers and open transactions go with it, for good.";
  ask({ title: `Delete ${topic}?`, about, verb: "Delete", isDangerous: true }, async () => {
    await call("delete_topic", { topic });
    location.hash = href("topics");
    return `Deleted ${topic}`;
  });
}
