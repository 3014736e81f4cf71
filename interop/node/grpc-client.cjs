// Apache's Node client with its default options. Only the groups of the retry cases exist beforehand.

const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const { ConsumeResult, LitePushConsumerImpl, Producer, PushConsumer, SimpleConsumer } = require('rocketmq-client-nodejs');
const { TransactionResolution } = require('rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb');

const OPTIONS = { endpoints: process.env.GRPC_ADDR, namespace: '' };
const PATIENCE = 90_000;
const LEASE = 120_000;

const texts = (messages) => messages.map((message) => message.body.toString());
const message = (topic, text, fields) => ({ topic, body: Buffer.from(text), ...fields });

async function started(client) {
  await client.startup();
  return client;
}

const producer = (topic, checker) => started(new Producer({ ...OPTIONS, topic, checker }));

function simple(topic, consumerGroup = topic, expression = '*') {
  const subscriptions = new Map([[topic, expression]]);
  return started(new SimpleConsumer({ ...OPTIONS, consumerGroup, subscriptions, awaitDuration: 5000 }));
}

async function receive(consumer, count) {
  const received = [];
  const deadline = Date.now() + PATIENCE;
  while (received.length < count) {
    assert(Date.now() < deadline, `expected ${count} messages but got [${texts(received)}]`);
    received.push(...(await consumer.receive(16, LEASE)));
  }
  return received;
}

async function expectOnly(consumer, ...wanted) {
  assert.deepEqual(texts(await receive(consumer, wanted.length)), wanted);
  assert.deepEqual(texts(await consumer.receive(16, LEASE)), []);
}

/** Records what it is handed, and fails the text "poison". */
class Inbox {
  arrived = [];

  consume(message) {
    this.arrived.push(message.body.toString());
    return this.arrived.at(-1) === 'poison' ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
  }

  async expect(...wanted) {
    const deadline = Date.now() + PATIENCE;
    while (this.arrived.length < wanted.length && Date.now() < deadline) await sleep(50);
    assert.deepEqual(this.arrived, wanted);
  }
}

async function push(topic, consumerGroup = topic) {
  const messageListener = new Inbox();
  await started(new PushConsumer({ ...OPTIONS, consumerGroup, subscriptions: new Map([[topic, '*']]), messageListener }));
  return messageListener;
}

// Each case is given a name that it may use for a topic and for a group.
const CASES = {
  async 'a message arrives with its id, tag, keys and properties'(name) {
    const [consumer, sender] = [await simple(name, name, 'paid'), await producer(name)];
    const fields = { tag: 'paid', keys: ['k1', 'k2'], properties: new Map([['colour', '青']]) };
    await sender.send(message(name, 'filtered out', { tag: 'other' }));
    const { messageId } = await sender.send(message(name, '两杯咖啡', fields));
    const [read] = await receive(consumer, 1);
    for (const [field, value] of Object.entries({ ...message(name, '两杯咖啡', fields), messageId, deliveryAttempt: 1 })) {
      assert.deepEqual(read[field], value);
    }
    assert(!read.corrupted, 'the digest does not match');
    await consumer.ack(read);
  },

  async 'a new group consumes a message group in order'(name) {
    const [sender, numbers] = [await producer(name), [...Array(20).keys()].map(String)];
    for (const number of numbers) await sender.send(message(name, number, { messageGroup: 'order-1' }));
    await (await push(name)).expect(...numbers);
  },

  async 'a delayed message waits, and a recalled one never comes'(name) {
    const [consumer, sender] = [await simple(name), await producer(name)];
    const deliveryTimestamp = new Date(Date.now() + 8000);
    const recalled = await sender.send(message(name, 'recalled', { deliveryTimestamp }));
    assert.equal((await sender.recallMessage(name, recalled.recallHandle)).messageId, recalled.messageId);
    await sender.send(message(name, 'delayed', { deliveryTimestamp }));
    assert.deepEqual(texts(await receive(consumer, 1)), ['delayed']);
    assert(new Date() >= deliveryTimestamp, 'it came early');
    await expectOnly(consumer);
  },

  async 'transactions are committed, rolled back and checked'(name) {
    const { COMMIT, ROLLBACK } = TransactionResolution;
    const check = async (half) => (half.body.toString() === 'checked' ? COMMIT : ROLLBACK);
    const [consumer, sender] = [await simple(name), await producer(name, { check })];
    const begin = async (text) => {
      const transaction = sender.beginTransaction();
      await sender.send(message(name, text), transaction);
      return transaction;
    };
    await (await begin('rolled back')).rollback();
    await (await begin('committed')).commit();
    await expectOnly(consumer, 'committed');
    await begin('checked');
    await expectOnly(consumer, 'checked');
  },

  async 'a higher priority comes first'(name) {
    const sender = await producer(name);
    for (const priority of [1, 3, 2]) await sender.send(message(name, `p${priority}`, { priority }));
    await expectOnly(await simple(name), 'p3', 'p2', 'p1');
  },

  async 'a lite push consumer gets only its lite topic'(name) {
    const [messageListener, sender] = [new Inbox(), await producer(name)];
    const options = { ...OPTIONS, consumerGroup: name, bindTopic: name, messageListener };
    await (await started(new LitePushConsumerImpl(options))).subscribeLite('mine');
    for (const number of [0, 1, 2]) {
      for (const liteTopic of ['other', 'mine']) await sender.send(message(name, liteTopic + number, { liteTopic }));
    }
    await messageListener.expect('mine0', 'mine1', 'mine2');
  },

  async "a push consumer's failure is retried and ends as a dead letter"(name) {
    const inbox = await push(name, 'node-push-retries');
    await (await producer(name)).send(message(name, 'poison'));
    await inbox.expect('poison', 'poison', 'poison');
    await expectOnly(await simple('%DLQ%node-push-retries', name), 'poison');
  },

  async 'an orderly group goes on past a dead letter'(name) {
    const sender = await producer(name);
    for (const text of ['first', 'poison', 'last']) await sender.send(message(name, text, { messageGroup: 'order-1' }));
    await (await push(name, 'node-orderly')).expect('first', 'poison', 'poison', 'poison', 'last');
    await expectOnly(await simple('%DLQ%node-orderly', name), 'poison');
  },

  async 'an unacked message comes back and ends as a dead letter'(name) {
    const consumer = await simple(name, 'node-simple-retries');
    await (await producer(name)).send(message(name, 'unwanted'));
    for (const attempt of [1, 2, 3]) {
      const [read] = await receive(consumer, 1);
      assert.equal(read.deliveryAttempt, attempt);
      await consumer.changeInvisibleDuration(read, 1000);
    }
    // It is the group's next receive that finds the message spent.
    await expectOnly(consumer);
    await expectOnly(await simple('%DLQ%node-simple-retries', name), 'unwanted');
  },
};

async function run([title, body]) {
  if (!new RegExp(process.env.INTEROP_ONLY ?? '').test(`node: ${title}`)) return true;
  try {
    await body(title.replace(/\W+/g, '-'));
    console.log(`PASS node: ${title}`);
    return true;
  } catch (error) {
    console.log(`FAIL node: ${title}\n    ${error.stack.replaceAll('\n', '\n    ')}`);
    return false;
  }
}

// The clients leave timers behind.
Promise.all(Object.entries(CASES).map(run)).then((passed) => process.exit(passed.every(Boolean) ? 0 : 1));
