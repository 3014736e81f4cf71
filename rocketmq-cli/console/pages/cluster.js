import { call } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { badge, bar, card, code, empty, heading, icon, table, when } from "../widgets.js";

/** @typedef {import("../api.js").BrokerNode} BrokerNode */

const URGENCY = ["problem", "warning", "ok"];

/** @param {BrokerNode} node */
const role = ({ role, figures }) => [
  badge(role, role === "master" ? "good" : "info"),
  !figures?.is_active && badge(figures ? "out of service" : "no answer", "bad"),
];

export async function cluster() {
  const [nodes, findings] = await Promise.all([call("nodes"), call("diagnose")]);
  const brokers = table(
    nodes,
    [
      ["Broker", (node) => h("b", {}, node.broker)],
      ["Role", role],
      ["Address", (node) => code(node.address)],
      ["Sent/s", ({ figures }) => format.rate(figures?.sends_per_second), "number"],
      ["Delivered/s", ({ figures }) => format.rate(figures?.deliveries_per_second), "number"],
      ["Log", ({ figures }) => figures && format.bytes(figures.log_bytes), "number"],
      ["Disk used", ({ figures }) => figures && bar(figures.disk_used, "info"), "gauge"],
      ["", ({ figures }) => figures && `${Math.round(figures.disk_used * 100)}%`, "number"],
      ["Started", ({ figures }) => when(figures?.started_at), "number"],
    ],
    empty("cluster", "No broker is registered"),
  );
  const replicas = table(
    nodes.flatMap(({ broker, replicas }) => replicas.map((replica) => ({ broker, ...replica }))),
    [
      ["Replica of", (replica) => replica.broker],
      ["Connected from", (replica) => code(replica.address)],
      ["State", (replica) => (replica.is_in_sync ? badge("in sync", "good") : badge("out of sync", "warn"))],
      ["Behind", (replica) => format.bytes(Math.max(0, replica.lag_bytes)), "number"],
    ],
  );
  findings.sort((a, b) => URGENCY.indexOf(a.level) - URGENCY.indexOf(b.level));
  const health = findings.map(({ level, text, advice }) =>
    h("li", { class: level }, icon(level), h("div", {}, format.capital(text), advice && h("p", {}, advice))),
  );
  return [
    heading("Cluster", [...new Set(nodes.map((node) => node.cluster))].join(", ")),
    card("Brokers", "", brokers),
    replicas && card("Replication", "as the masters see it", replicas),
    card("Health", "what rocketmq doctor finds", h("ul", { class: "findings" }, health)),
  ];
}
