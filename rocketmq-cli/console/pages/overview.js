import { call } from "../api.js";
import { chart, gauge, growth, latest } from "../chart.js";
import { h, href } from "../dom.js";
import * as format from "../format.js";
import { bar, button, card, columns, empty, groupLink, heading, notice, table, tiles } from "../widgets.js";
import { compose } from "./messages.js";

/** When the last sample came, unless one is on its way or has failed. */
let sampledAt = 0;

async function sample() {
  sampledAt = Infinity;
  const now = await call("overview");
  sampledAt = Date.now();
  // Sums that lack a broker would jump when it is back.
  const whole = now.silent.length === 0 ? 1 : Number.NaN;
  const sent = growth("sent", now.sent * whole, now.sends_per_second);
  const delivered = growth("delivered", now.delivered * whole, now.deliveries_per_second);
  return { now, sent, delivered, lag: gauge("lag", now.lag) };
}

/**
 * Keeps the charts growing while another page is shown.
 * @param {number} period
 */
export function keepSampling(period) {
  if (Date.now() - sampledAt >= period) sample().catch(() => null);
}

export async function overview() {
  const { now, sent, delivered, lag } = await sample();
  const behind = table(now.most_behind, [
    ["Group", (row) => groupLink(row.group)],
    ["", (row) => bar(row.lag / now.most_behind[0].lag, "lag"), "gauge"],
    ["Lag", (row) => format.count(row.lag), "number"],
  ]);
  const welcome = empty(
    "send",
    "No traffic yet",
    "Send a message with the button above, from any RocketMQ client, or from a terminal:",
    h("pre", {}, 'rocketmq send orders "two coffees"'),
  );
  const isUnused = now.sent === 0 && now.most_behind.length === 0 && now.silent.length === 0;
  return [
    heading(
      "Overview",
      format.counted(now.brokers, "broker"),
      button("Send a message", () => compose(""), { kind: "primary", symbol: "send" }),
    ),
    now.silent.length > 0 &&
      notice("problem", `No master answers for ${now.silent.join(", ")}`, "These figures leave it out."),
    tiles([
      { label: "Sent", value: format.rate(latest(sent)), unit: "/s" },
      { label: "Delivered", value: format.rate(latest(delivered)), unit: "/s" },
      { label: "Lag", value: format.count(now.lag), link: href("groups") },
      { label: "Timers", value: format.count(now.timers), link: href("pending") },
      { label: "Open transactions", value: format.count(now.transactions), link: href("pending") },
      { label: "Log", value: format.bytes(now.log_bytes), link: href("cluster") },
    ]),
    columns(
      chart("Traffic", "messages a second", [
        { label: "Sent", samples: sent, tone: "in" },
        { label: "Delivered", samples: delivered, tone: "out" },
      ]),
      chart("Lag", "unfinished messages", [{ label: "All groups", samples: lag, tone: "lag" }]),
    ),
    isUnused ? card("", "", welcome) : behind && card("Furthest behind", "", behind),
  ];
}
