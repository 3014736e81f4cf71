// Apache's Node client with right credentials, wrong ones and none.

const assert = require('node:assert/strict');
const { Producer, SimpleConsumer } = require('rocketmq-client-nodejs');

const NAME = 'shop-node';

function options(accessSecret) {
  const sessionCredentials = accessSecret && { accessKey: 'shop', accessSecret };
  return { endpoints: process.env.GRPC_ADDR, namespace: '', requestTimeout: 20_000, sessionCredentials };
}

async function send(secret, topic) {
  const producer = new Producer({ ...options(secret), topic });
  await producer.startup();
  await producer.send({ topic, body: Buffer.from('text') });
}

const CASES = {
  async 'it works with the right secret'() {
    const subscriptions = new Map([[NAME, '*']]);
    const consumer = new SimpleConsumer({ ...options('of-shop'), consumerGroup: NAME, subscriptions });
    await consumer.startup();
    await send('of-shop', NAME);
    const [message] = await consumer.receive(1, 120_000);
    assert.equal(message.body.toString(), 'text');
    await consumer.ack(message);
  },

  async 'it is refused without the secret or the right'() {
    // The client drops the reason, so the suite looks for it in the audit log.
    const attempts = [send(undefined, NAME), send('guessed', NAME), send('of-shop', 'secrets')];
    await Promise.all(attempts.map((attempt) => assert.rejects(attempt, /Failed to fetch topic routes/)));
  },
};

async function run([name, body]) {
  const title = `node, ${process.env.LABEL}: ${name}`;
  if (!new RegExp(process.env.INTEROP_ONLY ?? '').test(title)) return true;
  const failure = await body().catch((error) => error);
  console.log(failure ? `FAIL ${title}\n    ${failure.stack.replaceAll('\n', '\n    ')}` : `PASS ${title}`);
  return !failure;
}

// The clients leave timers behind.
Promise.all(Object.entries(CASES).map(run)).then((passed) => process.exit(passed.every(Boolean) ? 0 : 1));
