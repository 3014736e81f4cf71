import { call } from "../api.js";
import { chart, gauge } from "../chart.js";
import { ask, field, input } from "../dialogs.js";
import { h, href } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  bar,
  button,
  card,
  code,
  columns,
  empty,
  groupLink,
  heading,
  LISTED,
  listControls,
  notice,
  table,
  tiles,
  topicLink,
  when,
} from "../widgets.js";

/** @typedef {import("../api.js").Group} Group */

/** @param {Group} group */
function state({ lag, conflicts, clients }) {
  if (lag === null) return badge("hidden from you");
  if (conflicts.length > 0) return badge("conflict", "bad");
  return clients.length > 0 ? badge("online", "good") : badge("offline", lag > 0 ? "warn" : "");
}

/** Its retry topic is no choice of its own. @param {string} topic */
const isChosen = (topic) => !topic.startsWith("%RETRY%");

/** @param {Record<string, string>} parameters */
export async function groups(parameters) {
  const listing = await call("groups", { matching: parameters.matching, all: Boolean(parameters.all), limit: LISTED });
  const list = table(
    listing.rows,
    [
      ["Group", (group) => groupLink(group.name)],
      ["State", state],
      [
        "Topics",
        (group) =>
          group.topics
            .map((lag) => lag.topic)
            .filter(isChosen)
            .join(", "),
        "wide",
      ],
      ["Clients", (group) => format.count(group.lag === null ? null : group.clients.length), "number"],
      ["Delivered/s", (group) => format.rate(group.deliveries_per_second), "number"],
      ["Lag", (group) => format.count(group.lag), "number"],
      ["Dead letters", (group) => format.count(group.dead_letters), "number"],
    ],
    parameters.matching
      ? empty("search", "No group has that in its name")
      : empty("groups", "No groups yet", "The first consumer of a group creates it."),
  );
  return [
    heading("Groups", "Rates are over the last minute"),
    listControls("groups", parameters, listing),
    card("", "", list),
  ];
}

/** @param {Record<string, string>} parameters */
export async function group({ group = "" }) {
  const detail = await call("group", { group });
  const filters = new Map(Object.entries(detail.subscriptions));
  const topics = table(
    detail.topics,
    [
      ["Topic", (lag) => topicLink(lag.topic)],
      ["Filter", (lag) => code(filters.get(lag.topic) ?? "–"), "wide"],
      ["Lag", (lag) => format.count(lag.lag), "number"],
      ["In flight", (lag) => format.count(lag.in_flight), "number"],
      ["Has reached", (lag) => when(lag.reached), "number"],
      ["", (lag) => button("Reset", () => reset(group, lag.topic), { kind: "small" }), "number"],
    ],
    empty("topics", "It has consumed nothing yet"),
  );
  const clients = table(
    detail.clients,
    [
      ["Client", (client) => h("span", { class: "mono", title: client.id }, client.id), "wide"],
      ["Address", (client) => code(client.address)],
      ["Kind", (client) => badge(`${client.language.toLowerCase()} · ${client.mode}`)],
    ],
    empty("groups", "No client is connected"),
  );
  const places = detail.topics.flatMap(({ topic, queues }) => queues.map((queue) => ({ topic, ...queue })));
  const worst = places.reduce((most, place) => Math.max(most, place.lag), 0);
  const queues = table(places, [
    ["Topic", (place) => place.topic],
    ["Broker", (place) => place.broker],
    ["Queue", (place) => String(place.queue), "number"],
    ["Offset", (place) => format.count(place.offset), "number"],
    ["End", (place) => format.count(place.end), "number"],
    ["", (place) => bar(place.lag / worst, "lag"), "gauge"],
    ["Lag", (place) => format.count(place.lag), "number"],
  ]);
  return [
    heading(group, [
      state(detail),
      detail.is_ordered && badge("ordered", "info"),
      detail.max_retries !== null && badge(`retries: ${detail.max_retries}`),
    ]),
    detail.conflicts.length > 0 &&
      notice(
        "problem",
        "Its clients contradict each other, so messages are missed or repeated",
        ...detail.conflicts.map(format.capital),
      ),
    tiles([
      { label: "Lag", value: format.count(detail.lag) },
      { label: "Delivered", value: format.rate(detail.deliveries_per_second), unit: "/s" },
      { label: "Clients", value: format.count(detail.clients.length) },
      {
        label: "Dead letters",
        value: format.count(detail.dead_letters),
        link: href("letters", { group }),
        tone: detail.dead_letters ? "bad" : "",
      },
    ]),
    columns(
      chart("Lag", "unfinished messages", [
        { label: "Lag", samples: gauge(`lag of ${group}`, detail.lag ?? 0), tone: "lag" },
      ]),
      card("Clients", "", clients),
    ),
    card("Topics", "", topics),
    queues && card("Queues", "", queues),
  ];
}

/**
 * @param {string} group
 * @param {string} topic
 */
function reset(group, topic) {
  const about = `${group} will skip or repeat messages of ${topic}, whether or not its consumers run.`;
  const fields = [
    field(
      "Go on from",
      input("to", { required: true, autofocus: true }),
      "start, end, an age such as 15m, or 2027-01-31T09:00:00Z",
    ),
  ];
  ask({ title: "Reset offsets", about, verb: "Reset", isDangerous: true, fields }, async ({ to }) => {
    await call("reset", { group, topic, to: to.trim() });
    return `Moved ${group} in ${topic}`;
  });
}
