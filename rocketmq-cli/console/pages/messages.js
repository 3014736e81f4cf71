import { call, statusOf, UNAUTHORIZED } from "../api.js";
import { ask, field, input, open, row } from "../dialogs.js";
import { h, href, refresh, valuesOf } from "../dom.js";
import * as format from "../format.js";
import { badge, button, card, code, empty, heading, icon, LISTED, table } from "../widgets.js";

/** @typedef {import("../api.js").Message} Message */
/** @typedef {import("../dom.js").Child} Child */

const PREVIEW = 200;

/** @param {Record<string, string>} parameters */
export async function messages({ topic = "", name = "", from = "" }) {
  // A user that may not list topics may still read one.
  const known = (await call("topics", { limit: LISTED }).catch(orNothing))?.rows ?? [];
  topic ||= known.find((each) => each.messages)?.name ?? "";

  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    history.pushState(null, "", href("messages", valuesOf(event.target)));
    refresh();
  };
  const controls = h(
    "form",
    { class: "controls", onsubmit },
    input("topic", { placeholder: "Topic", "aria-label": "Topic", list: "topics", value: topic, required: true }),
    h(
      "datalist",
      { id: "topics" },
      known.map((each) => h("option", { value: each.name })),
    ),
    input("name", { class: "long", type: "search", placeholder: "Id or key", "aria-label": "Id or key", value: name }),
    input("from", { type: "search", placeholder: "From: start, 15m, a time", "aria-label": "From", value: from }),
    h("button", {}, icon("search"), "Find"),
  );
  return [
    heading(
      "Messages",
      "Looking moves no group’s offsets",
      button("Send a message", () => compose(topic), { kind: "primary", symbol: "send" }),
    ),
    controls,
    topic
      ? await results(topic, name.trim(), from.trim())
      : card("", "", empty("messages", "Name a topic", "Its newest messages appear here.")),
  ];
}

/** @param {unknown} error */
function orNothing(error) {
  if (statusOf(error) === UNAUTHORIZED || statusOf(error) === 0) throw error;
  return null;
}

/**
 * @param {string} topic
 * @param {string} name
 * @param {string} from
 */
async function results(topic, name, from) {
  try {
    if (name) {
      const none = empty("search", "No message has that id or key");
      return card(`Found in ${topic}`, "", messageTable(await call("find", { topic, name }), none));
    }
    const [title, found] = from
      ? [`From ${from} on`, call("read", { topic, from })]
      : [`Newest in ${topic}`, call("latest", { topic })];
    return card(title, "up to 50", messageTable(await found, empty("messages", "No messages")));
  } catch (error) {
    return orNothing(error) ?? card("", "", empty("problem", "Nothing can be shown", format.sentence(error)));
  }
}

/**
 * @param {Message[]} list
 * @param {Child} otherwise
 */
export function messageTable(list, otherwise) {
  /** @param {Message} message */
  const preview = (message) =>
    h(
      "button",
      { type: "button", class: "link mono", onclick: () => inspect(message) },
      message.body?.slice(0, PREVIEW).trim() || "(not text)",
    );
  return table(
    list,
    [
      ["Stored", (message) => format.time(message.stored_at)],
      ["Topic", (message) => message.topic],
      ["Tag", (message) => message.tag && badge(message.tag)],
      ["Keys", (message) => h("span", { class: "mono clip" }, message.keys.join(" "))],
      ["Body", preview, "wide"],
      ["Size", (message) => format.bytes(message.size), "number"],
    ],
    otherwise,
  );
}

/** @param {[string, Child][]} pairs */
const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @param {Message} message */
function inspect(message) {
  const { body, body_base64, body_error, is_cut } = message;
  const notes = [format.bytes(message.size), body_base64 && "in Base64", is_cut && "only the start is shown"];
  open("drawer", "Message", (close) => [
    button("Close", close, { kind: "small" }),
    facts([
      ["Id", code(message.id)],
      ["Topic", message.topic],
      ["Stored", format.time(message.stored_at)],
      ["Place", `${message.broker}, queue ${message.queue}, offset ${message.offset}`],
      ["Sender", code(message.sender)],
      ["Retries", String(message.retries)],
    ]),
    h("h3", {}, "Body", h("span", { class: "note" }, notes.filter(Boolean).join(", "))),
    h("pre", {}, body ?? body_base64 ?? `It is unreadable: ${body_error}`),
    h("h3", {}, "Properties"),
    facts(Object.entries(message.properties).map(([name, value]) => [name, code(value)])),
  ]);
}

/** @param {string} topic */
export function compose(topic) {
  const fields = [
    field("Topic", input("topic", { required: true, value: topic, autofocus: !topic })),
    field(
      "Body",
      h("textarea", { name: "body", required: true, rows: 5, spellcheck: "false", autofocus: Boolean(topic) }),
    ),
    row(field("Tag", input("tag")), field("Keys", input("keys"), "with spaces between")),
    row(field("Message group", input("group"), "keeps order"), field("Delay", input("delay"), "such as 90s or 2h")),
    field("Properties", h("textarea", { name: "properties", rows: 2, spellcheck: "false" }), "NAME=VALUE on each line"),
  ];
  ask(
    { title: "Send a message", verb: "Send", fields },
    async ({ topic, body, tag, keys, group, delay, properties }) => {
      const draft = {
        tag: tag || null,
        keys: keys.split(" ").filter(Boolean),
        message_group: group || null,
        delay: delay || null,
        properties: properties.split("\n").filter((line) => line.trim()),
      };
      return `Sent ${(await call("send", { topic: topic.trim(), body, draft })).id}`;
    },
  );
}
