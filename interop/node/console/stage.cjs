// Puts a shop's traffic on a broker: some of everything that the console can show. It speaks just
// enough remoting to play clients that the official ones would refuse to be.

const { once } = require("node:events");
const net = require("node:net");

const [SEND, COMMIT, HEARTBEAT, SEND_BACK] = [10, 15, 34, 36];
const QUEUES = 4;

/** What would run, or reach out, if a page took it for markup. */
const MARKUP = '<img src="/leak" onerror="document.title=1"><script>document.title=1</script>';

/** Connects to `address`, and returns a function that makes one request. */
async function connect(address) {
  const [host, port] = address.split(":");
  const socket = net.connect(port, host);
  await once(socket, "connect");
  const waiting = new Map();
  let [unread, requests] = [Buffer.alloc(0), 0];
  socket.on("data", (more) => {
    unread = Buffer.concat([unread, more]);
    while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32BE()) {
      const header = JSON.parse(unread.subarray(8, 8 + unread.readUInt32BE(4)));
      if (header.flag & 1) waiting.get(header.opaque)(header);
      unread = unread.subarray(4 + unread.readUInt32BE());
    }
  });
  return async (code, fields, text = "") => {
    const extFields = Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, String(value)]));
    const header = Buffer.from(JSON.stringify({ code, language: "JAVA", version: 515, opaque: ++requests, extFields }));
    const [lengths, body] = [Buffer.alloc(8), Buffer.from(text)];
    lengths.writeUInt32BE(4 + header.length + body.length);
    lengths.writeUInt32BE(header.length, 4);
    socket.write(Buffer.concat([lengths, header, body]));
    const reply = await new Promise((resolve) => waiting.set(requests, resolve));
    if (reply.code !== 0) throw new Error(`request ${code}: ${reply.remark}`);
    return reply.extFields;
  };
}

class Shop {
  sent = new Map();

  static async open(address) {
    const shop = Object.assign(new Shop(), { address, ask: await connect(address) });
    for (const topic of ["orders", "payments", "shipments"]) await shop.sell(topic, 40);
    await shop.join("billing", "billing-1@4711", "orders", "paid");
    await shop.join("billing", "billing-2@4712", "orders", "paid");
    await shop.join("warehouse", "warehouse-1@812", "shipments", "packed");
    await shop.join("warehouse", "warehouse-2@977", "shipments", MARKUP);
    await shop.consume("billing", "orders", 8);
    await shop.consume("warehouse", "shipments", 16);
    await shop.consume("analytics", "payments", 40);

    for (const minutes of [15, 90, 4000]) await shop.send("orders", "pay, please", { TIMER_DELAY_SEC: minutes * 60 });
    await shop.send("payments", "undecided", { TRAN_MSG: true, PGROUP: "checkout" });
    await shop.send("comments", MARKUP, { TAGS: MARKUP, KEYS: "hostile", note: MARKUP });
    for (const order of [901, 902, 903]) {
      const { msgId } = await shop.send("orders", `{"order":${order},"card":"expired"}`, { TAGS: "paid" });
      await shop.ask(SEND_BACK, { group: "billing", offset: Number.parseInt(msgId.slice(16), 16), delayLevel: -1 });
    }
    return shop;
  }

  send(topic, body, properties, queueId = 0) {
    const template = { producerGroup: "checkout", defaultTopic: "TBW102", defaultTopicQueueNums: QUEUES };
    const text = Object.entries(properties).map(([name, value]) => `${name}\u0001${value}\u0002`);
    const message = { topic, queueId, sysFlag: 0, flag: 0, bornTimestamp: Date.now(), properties: text.join("") };
    return this.ask(SEND, { ...template, ...message }, body);
  }

  /** Sends `count` more messages, to each queue in turn. */
  async sell(topic, count) {
    const first = this.sent.get(topic) ?? 0;
    this.sent.set(topic, first + count);
    const numbers = Array.from({ length: count }, (_, index) => first + index);
    const order = (number) => JSON.stringify({ order: number, item: "flat white", total: 3.5 + (number % 7) });
    await Promise.all(
      numbers.map((it) => this.send(topic, order(it), { TAGS: "paid", KEYS: `order-${it}` }, it % QUEUES)),
    );
  }

  /** Has a group finish all but `lag` of the messages that were sold. */
  async consume(consumerGroup, topic, lag) {
    const commitOffset = Math.floor((this.sent.get(topic) - lag) / QUEUES);
    for (let queueId = 0; queueId < QUEUES; queueId++)
      await this.ask(COMMIT, { consumerGroup, topic, queueId, commitOffset });
  }

  /** Connects a push consumer, which stays until the process ends. */
  async join(groupName, clientID, topic, tag) {
    const subscriptionDataSet = [
      { topic, subString: tag },
      { topic: `%RETRY%${groupName}`, subString: "*" },
    ];
    const ask = await connect(this.address);
    await ask(HEARTBEAT, {}, JSON.stringify({ clientID, consumerDataSet: [{ groupName, subscriptionDataSet }] }));
  }
}

module.exports = { MARKUP, Shop };
