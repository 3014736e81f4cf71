package clients;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.producer;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static clients.Fixture.withoutTopic;

import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;

/** Every way to send. */
final class Sending {
    private Sending() { }

    static void addTo(Suite suite) {
        suite.smoke("a message is read back as it was sent", onTopic(1, f -> {
            Message sent = f.message("héllo, 世界");
            sent.setTags("greeting");
            sent.setKeys(List.of("first", "second"));
            sent.setFlag(42);
            sent.putUserProperty("mood", "glad 🙂 \"and\" = \\");
            long before = System.currentTimeMillis();
            SendResult result = f.send(sent);

            MessageExt read = f.awaitStored(1).get(0);
            Check.equal("héllo, 世界", text(read));
            Check.equal(List.of(f.topic, "greeting", "first second", 42),
                List.of(read.getTopic(), read.getTags(), read.getKeys(), read.getFlag()));
            Check.equal("glad 🙂 \"and\" = \\", read.getUserProperty("mood"));
            Check.equal(result.getMsgId(), read.getMsgId());
            Check.equal(result.getOffsetMsgId(), ((MessageClientExt) read).getOffsetMsgId());
            Check.equal(List.of(0L, 0L), List.of(result.getQueueOffset(), read.getQueueOffset()));
            Check.equal("/" + Fixture.BROKER, read.getStoreHost().toString());
            Check.equal("127.0.0.1", read.getBornHostString());
            Check.equal(UtilAll.crc32(sent.getBody()), read.getBodyCRC());
            Check.that(before <= read.getBornTimestamp() && read.getBornTimestamp() <= read.getStoreTimestamp()
                && read.getStoreTimestamp() <= System.currentTimeMillis(), "times out of order: " + read);
        }));

        suite.smoke("asynchronous sends are each told where they are stored", onTopic(4, f -> {
            List<CompletableFuture<SendResult>> results = new ArrayList<>();
            for (String number : numbers(0, 200)) {
                results.add(sendAsync(f.message(number)));
            }
            List<String> told = new ArrayList<>();
            for (CompletableFuture<SendResult> each : results) {
                SendResult result = each.get();
                told.add(told.size() + " at " + result.getMessageQueue().getQueueId() + "/" + result.getQueueOffset());
            }
            Check.sameItems(told, f.awaitStored(200).stream()
                .map(read -> text(read) + " at " + read.getQueueId() + "/" + read.getQueueOffset()).toList());
        }));

        suite.smoke("one-way sends arrive", onTopic(2, f -> {
            for (String number : numbers(0, 20)) {
                producer().sendOneway(f.message(number));
            }
            Check.sameItems(numbers(0, 20), texts(f.awaitStored(20)));
        }));

        suite.smoke("a batch becomes separate messages, in order", onTopic(1, f -> {
            f.send("alone");
            List<Message> batch = numbers(0, 5).stream().map(f::message).toList();
            batch.forEach(message -> message.setTags("tag" + text(message)));
            SendResult result = producer().send(batch);

            Check.equal(1L, result.getQueueOffset());
            List<MessageExt> read = f.awaitStored(6).subList(1, 6);
            Check.equal(numbers(0, 5), texts(read));
            Check.equal(result.getMsgId(), read.stream().map(MessageExt::getMsgId).collect(Collectors.joining(",")));
            Check.equal(List.of(result.getOffsetMsgId().split(",")),
                read.stream().map(message -> ((MessageClientExt) message).getOffsetMsgId()).toList());
            Check.equal(List.of("3"), texts(reader().pull(f.queue(0), "tag3", 0).getMsgFoundList()));
        }));

        suite.smoke("a large body travels compressed and arrives whole", onTopic(1, f -> {
            String body = "compressible ".repeat(10_000);
            f.send(body);
            MessageExt read = f.awaitStored(1).get(0);
            Check.equal(body, text(read));
            Check.that(read.getStoreSize() < 10_000, "stored in " + read.getStoreSize() + " bytes");
        }));

        suite.smoke("the first send creates a topic of four queues", withoutTopic(f -> {
            f.send("first");
            Check.equal(List.of("first"), texts(f.awaitStored(1)));
            Check.equal(4, producer().fetchPublishMessageQueues(f.topic).size());
        }));

        suite.test("a body just under 4 MiB arrives whole", onTopic(1, f -> {
            byte[] body = noise(4_150_000);
            f.send(new Message(f.topic, body));
            Check.equal(body, f.awaitStored(1).get(0).getBody());
        }));

        suite.test("a body over 4 MiB is refused, and the connection lives on", onTopic(1, f -> {
            DefaultMQProducer producer = new DefaultMQProducer(f.group);
            producer.setMaxMessageSize(8 << 20);
            f.start(producer);
            Message large = new Message(f.topic, noise(4_300_000));
            Check.equal(13, Check.fails(MQBrokerException.class, () -> producer.send(large)).getResponseCode());
            Check.equal(0L, producer.send(f.message("small")).getQueueOffset());
        }));

        suite.test("a topic name of 127 characters works", withoutTopic(f -> {
            String topic = (f.topic + "|_".repeat(64)).substring(0, 127);
            f.send(new Message(topic, new byte[] {1}));
            Check.equal(topic, reader().await(topic, 1).get(0).getTopic());
        }));
    }

    private static CompletableFuture<SendResult> sendAsync(Message message) throws Exception {
        CompletableFuture<SendResult> result = new CompletableFuture<>();
        producer().send(message, new SendCallback() {
            @Override
            public void onSuccess(SendResult sent) {
                result.complete(sent);
            }

            @Override
            public void onException(Throwable cause) {
                result.completeExceptionally(cause);
            }
        });
        return result;
    }

    private static byte[] noise(int length) {
        byte[] bytes = new byte[length];
        new Random(1).nextBytes(bytes);
        return bytes;
    }
}
