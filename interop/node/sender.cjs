// Sends each line of its input with Apache's Node client, and says how that went.

const { createInterface } = require('node:readline');
const { Producer } = require('rocketmq-client-nodejs');

async function main(topic) {
  const producer = new Producer({ endpoints: process.env.GRPC_ADDR, namespace: '', topic });
  await producer.startup();
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      await producer.send({ topic, body: Buffer.from(line) });
      console.log('sent');
    } catch (error) {
      console.log(`failed ${error.message}`);
    }
  }
}

main('failover');
