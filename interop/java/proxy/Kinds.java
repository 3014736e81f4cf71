package proxy;

import static proxy.Fixture.CLIENTS;
import static proxy.Fixture.LEASE;
import static proxy.Fixture.expectNothing;
import static proxy.Fixture.numbers;
import static proxy.Fixture.onTopic;
import static proxy.Fixture.receiveOne;
import static proxy.Fixture.text;

import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionChecker;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Normal, FIFO, delayed, transactional and priority messages. */
final class Kinds {
    private Kinds() { }

    static void addTo(Suite suite) {
        suite.smoke("a message arrives with its id, tag, keys and properties", onTopic("NORMAL", f -> {
            SendReceipt sent = f.send(f.message("两杯咖啡").setTag("paid").setKeys("k1", "k2").addProperty("城市", "杭州"));
            SimpleConsumer consumer = f.simple();
            MessageView read = receiveOne(consumer);
            Check.equal(List.of("两杯咖啡", f.topic, sent.getMessageId(), Optional.of("paid"), 1),
                List.of(text(read), read.getTopic(), read.getMessageId(), read.getTag(), read.getDeliveryAttempt()));
            Check.sameItems(List.of("k1", "k2"), read.getKeys());
            Check.equal(Map.of("城市", "杭州"), read.getProperties());
            consumer.ack(read);
        }));

        suite.test("a body of the largest size arrives whole", onTopic("NORMAL", f -> {
            String body = "0123456789abcdef".repeat(Admin.ON_APACHE ? 250_000 : 1 << 18);
            f.send(body);
            Check.that(body.equals(text(receiveOne(f.simple()))), "the body has changed");
        }));

        suite.test("a topic takes only its type of message", onTopic("NORMAL", f ->
            Check.fails(IllegalArgumentException.class, () -> f.send(f.message("fifo").setMessageGroup("g")))));

        suite.test("an orderly group keeps its order past a retry and a dead letter", onTopic("FIFO", f -> {
            Admin.createGroup(Admin.orderly(Admin.retriedTwice(f.group)));
            for (String text : List.of("first", "flaky", "poison", "last")) {
                f.send(f.message(text).setMessageGroup("order-1"));
            }
            Inbox inbox = new Inbox(delivery -> !delivery.equals("flaky") && !delivery.startsWith("poison"));
            f.push(inbox);
            inbox.expectInOrder("first", "flaky", "flaky#2", "poison", "poison#2", "poison#3", "last");
            Check.equal("poison", text(f.deadLetter()));
        }));

        suite.test("a delayed message waits for its time, and a recalled one never comes", onTopic("DELAY", f -> {
            SimpleConsumer consumer = f.simple();
            f.producer();
            // Apache's brokers round down to the second.
            long due = (System.currentTimeMillis() / 1000 + 10) * 1000;
            SendReceipt recalled = f.send(f.message("recalled").setDeliveryTimestamp(due));
            Check.equal(recalled.getMessageId(),
                f.producer().recallMessage(f.topic, recalled.getRecallHandle()).getMessageId());
            f.send(f.message("delayed").setDeliveryTimestamp(due));
            MessageView read = receiveOne(consumer);
            Check.that(Admin.ON_APACHE || System.currentTimeMillis() >= due, "it came early");
            Check.equal(List.of("delayed", Optional.of(due)), List.of(text(read), read.getDeliveryTimestamp()));
            expectNothing(consumer);
        }));

        suite.test("a committed message is delivered, and one rolled back is not", onTopic("TRANSACTION", f -> {
            SimpleConsumer consumer = f.simple();
            Producer producer = transactional(f, message -> TransactionResolution.UNKNOWN);
            begin(f, producer, "rolled back").rollback();
            begin(f, producer, "committed").commit();
            Check.equal("committed", text(receiveOne(consumer)));
            expectNothing(consumer);
        }));

        suite.test("an undecided message is checked with its producer", onTopic("TRANSACTION", f -> {
            SimpleConsumer consumer = f.simple();
            Producer producer = transactional(f, message ->
                text(message).equals("wanted") ? TransactionResolution.COMMIT : TransactionResolution.ROLLBACK);
            begin(f, producer, "unwanted");
            begin(f, producer, "wanted");
            Check.equal("wanted", text(receiveOne(consumer)));
            expectNothing(consumer);
        }));

        suite.oursAlone("another application on the topic is not asked for the verdict", onTopic("TRANSACTION", f -> {
            transactional(f, message -> TransactionResolution.ROLLBACK);
            Producer producer = transactional(f, message -> TransactionResolution.COMMIT);
            for (String number : numbers(8)) {
                begin(f, producer, number);
            }
            Check.sameItems(numbers(8), Fixture.texts(Fixture.receive(f.simple(), 8)));
        }));

        suite.test("on each broker a higher priority comes first", onTopic("PRIORITY", f -> {
            for (int priority : new int[] {0, 2, 1, 3, 1, 0, 3, 2, 0, 1, 2, 3, 3, 2, 1, 0}) {
                f.send(f.message("p" + priority).setPriority(priority));
            }
            // Apache's brokers index a message a moment after they store it.
            Thread.sleep(1000);
            SimpleConsumer consumer = f.simple();
            List<Integer> seen = new ArrayList<>();
            while (seen.size() < 16) {
                List<Integer> batch = consumer.receive(16, LEASE).stream().map(m -> m.getPriority().get()).toList();
                Check.equal(batch.stream().sorted((a, b) -> b - a).toList(), batch);
                seen.addAll(batch);
            }
        }));
    }

    private static Producer transactional(Fixture f, TransactionChecker checker) throws ClientException {
        return f.own(CLIENTS.newProducerBuilder().setClientConfiguration(f.configuration()).setTopics(f.topic)
            .setTransactionChecker(checker).build());
    }

    private static Transaction begin(Fixture f, Producer producer, String text) throws ClientException {
        Transaction transaction = producer.beginTransaction();
        producer.send(f.message(text).build(), transaction);
        return transaction;
    }
}
