package features;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.texts;
import static clients.Fixture.uniqueName;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.producer.SendResult;

/** Clients that go on working while the suite kills the broker under them and starts it again. */
public final class Outage {
    private static final int SENDERS = 8;
    /** Sends that each sender gets acknowledged on either side of the outage. */
    private static final int SENDS = 50;

    private Outage() { }

    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite("across a restart");
        suite.test("running clients carry on, and no acknowledged message is lost", onTopic(4, f -> {
            Set<String> consumed = ConcurrentHashMap.newKeySet();
            f.push(consumer -> { }, (messages, context) -> {
                consumed.addAll(texts(messages));
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
            Map<String, String> acknowledged = new ConcurrentHashMap<>();
            List<FutureTask<Void>> senders = numbers(0, SENDERS).stream()
                .map(sender -> Check.<Void>inBackground(() -> sendThroughOutage(f, acknowledged))).toList();
            Check.eventually(() -> Check.that(consumed.size() >= SENDERS * SENDS, "too few messages flow"));
            System.out.println("The broker is under load.");
            for (FutureTask<Void> sender : senders) {
                sender.get();
            }

            Map<String, String> stored = reader().all(f.topic).stream()
                .collect(Collectors.toMap(Fixture::text, read -> read.getQueueId() + "/" + read.getQueueOffset()));
            acknowledged.forEach((text, place) -> Check.equal(text + " at " + place, text + " at " + stored.get(text)));
            Check.eventually(() -> Check.equal(stored.size(), consumed.size()));
        }));
        suite.run(1);
    }

    /** Notes where each acknowledged message is, until a send has failed and enough later ones have not. */
    private static Void sendThroughOutage(Fixture f, Map<String, String> acknowledged) throws InterruptedException {
        int remaining = Integer.MAX_VALUE;
        while (remaining > 0) {
            String text = uniqueName("message");
            try {
                SendResult sent = f.send(text);
                acknowledged.put(text, sent.getMessageQueue().getQueueId() + "/" + sent.getQueueOffset());
                remaining--;
            } catch (Exception brokerIsDown) {
                remaining = SENDS;
                Thread.sleep(100);
            }
        }
        return null;
    }
}
