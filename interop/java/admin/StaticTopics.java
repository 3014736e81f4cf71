package admin;

import static admin.Mqadmin.attempt;
import static admin.Mqadmin.mqadmin;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.api;
import static clients.Fixture.numbers;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static clients.Fixture.withoutTopic;

import clients.Fixture;
import clients.Inbox;
import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.BoundaryType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** Static topics over two brokers, moved by mqadmin. */
public final class StaticTopics {
    private static final String SECOND_BROKER = System.getenv("SECOND_BROKER_ADDR");
    /** Where mqadmin has a short queue go on after its first move. */
    private static final long BLOCK = 10_000;

    private static DefaultMQProducer producer;

    private StaticTopics() { }

    public static void main(String[] arguments) throws Exception {
        producer = Fixture.configured(new DefaultMQProducer("static-producers"));
        producer.setSendMsgTimeout(TIMEOUT);
        producer.start();
        Suite suite = new Suite("static topics");

        suite.test("an orderly consumer misses nothing while queues move away and back", withoutTopic(f -> {
            create(f, 2);
            Map<Integer, List<String>> received = new ConcurrentHashMap<>();
            f.pushOrderly(consumer -> { }, (messages, context) -> {
                received.computeIfAbsent(context.getMessageQueue().getQueueId(), id -> new CopyOnWriteArrayList<>())
                    .add(text(messages.get(0)) + "@" + messages.get(0).getQueueOffset());
                return ConsumeOrderlyStatus.SUCCESS;
            });
            AtomicBoolean sending = new AtomicBoolean(true);
            FutureTask<List<SendResult>> traffic = Check.inBackground(() -> {
                List<SendResult> sent = new ArrayList<>();
                while (sending.get()) {
                    sent.add(send(f.message(String.valueOf(sent.size())), queue(f, sent.size() % 2)));
                    Thread.sleep(20);
                }
                return sent;
            });
            awaitOffset(received, 5);
            move(f, "broker-b");
            awaitOffset(received, BLOCK + 5);
            move(f, "broker-a");
            awaitOffset(received, 2 * BLOCK + 5);
            sending.set(false);

            List<SendResult> sent = traffic.get();
            Check.eventually(() -> Check.equal(sent.size(), received.get(0).size() + received.get(1).size()));
            for (int i = 0; i < sent.size(); i++) {
                // A send that is taken in the middle of a move is not told its offset.
                long offset = sent.get(i).getQueueOffset();
                String read = received.get(i % 2).get(i / 2);
                Check.that(offset < 0 ? read.startsWith(i + "@") : read.equals(i + "@" + offset), read + " for " + i);
            }
        }));

        suite.test("groups read across a move: from their offset, from the start, and by tag", withoutTopic(f -> {
            create(f, 1);
            sendAll(f, 0, 3);
            Inbox first = f.push();
            first.expect(numbers(0, 3));
            first.consumer.shutdown();
            sendAll(f, 3, 6);
            move(f, "broker-b");
            sendAll(f, 6, 9);

            Inbox resumed = f.push();
            resumed.expect(numbers(3, 9));
            try (Fixture late = new Fixture(f.topic, f.group + "-late")) {
                late.push(consumer -> consumer.subscribe(f.topic, "odd")).expect("1", "3", "5", "7");
            }
            resumed.expectNoMore();
            resumed.consumer.shutdown();
            sendAll(f, 9, 10);
            Check.equal(List.of("9"), texts(f.push().take(1)));
        }));

        suite.test("offsets and times are those of the whole queue", withoutTopic(f -> {
            create(f, 1);
            sendAll(f, 0, 2);
            move(f, "broker-b");
            long between = System.currentTimeMillis();
            Check.equal(BLOCK, send(f.message("moved"), queue(f, 0)).getQueueOffset());
            MessageQueue queue = queue(f, 0);
            Check.equal(List.of(0L, BLOCK + 1, 0L, BLOCK, 1L), List.of(
                api().getMinOffset(SECOND_BROKER, queue, TIMEOUT), api().getMaxOffset(SECOND_BROKER, queue, TIMEOUT),
                api().searchOffset(SECOND_BROKER, queue, 0, TIMEOUT),
                api().searchOffset(SECOND_BROKER, queue, between, TIMEOUT),
                api().searchOffset(SECOND_BROKER, queue, between - 1, BoundaryType.UPPER, TIMEOUT)));
            long earliest = api().getEarliestMsgStoretime(SECOND_BROKER, queue, TIMEOUT);
            Check.that(0 < earliest && earliest < between, "the earliest message is from " + earliest);
            Check.equal(501, Check.fails(MQBrokerException.class,
                () -> api().getMaxOffset(Fixture.BROKER, queue, TIMEOUT)).getResponseCode());
            mqadmin("topicStatus -t %s", f.topic).hasRow(queue.getBrokerName(), 0, 0, BLOCK + 1);
        }));

        suite.test("a topic grows by queues on another broker", withoutTopic(f -> {
            create(f, 1);
            mqadmin("updateStaticTopic -t %s -b broker-a,broker-b -qn 4", f.topic);
            for (int id = 0; id < 4; id++) {
                SendResult sent = send(f.message(String.valueOf(id)), queue(f, id));
                Check.equal(List.of(id, 0L), List.of(sent.getMessageQueue().getQueueId(), sent.getQueueOffset()));
            }
            f.push(consumer -> consumer.setClientRebalance(false)).expect(numbers(0, 4));
        }));

        suite.test("a stretch without messages is forgotten, and one with some is not", withoutTopic(f -> {
            create(f, 2);
            send(f.message("kept"), queue(f, 0));
            move(f, "broker-b");
            mqadmin("cleanExpiredCQ -b %s", SECOND_BROKER);
            var queues = api().getTopicConfig(SECOND_BROKER, f.topic, TIMEOUT).getMappingDetail().getHostedQueues();
            Check.equal(List.of(2, 1), List.of(queues.get(0).size(), queues.get(1).size()));
            move(f, "broker-a");
            send(f.message("later"), queue(f, 1));
            f.push().expect("kept", "later");
        }));

        suite.oursAlone("what a move could lose is refused", withoutTopic(f -> {
            create(f, 1);
            move(f, "broker-b");
            sendAll(f, 0, 1);
            Message delayed = f.message("delayed");
            delayed.setDelayTimeLevel(1);
            Check.contains(Check.fails(MQBrokerException.class, () -> producer.send(delayed, queue(f, 0))).toString(),
                "a static topic takes no delayed");
            mqadmin("updateSubGroup -c DefaultCluster -g %s", f.group);
            attempt("resetOffsetByTime -t %s -g %s -s 0", f.topic, f.group).has("its queues have moved");
        }));
        suite.run(1);
    }

    private static void create(Fixture f, int queues) {
        mqadmin("updateStaticTopic -t %s -b broker-a -qn %d", f.topic, queues);
    }

    private static void move(Fixture f, String broker) {
        mqadmin("remappingStaticTopic -t %s -b %s", f.topic, broker);
    }

    private static MessageQueue queue(Fixture f, int id) {
        return new MessageQueue(f.topic, "__syslo__global__", id);
    }

    private static void sendAll(Fixture f, int from, int to) throws Exception {
        for (int number = from; number < to; number++) {
            Message message = f.message(String.valueOf(number));
            message.setTags(number % 2 == 0 ? "even" : "odd");
            send(message, queue(f, 0));
        }
    }

    /** Repeats a send that is turned away until the producer has the new route. */
    private static SendResult send(Message message, MessageQueue queue) throws Exception {
        return Check.eventuallyGet(() -> {
            try {
                return producer.send(message, queue);
            } catch (MQBrokerException | MQClientException refused) {
                Fixture.instanceOf(producer).updateTopicRouteInfoFromNameServer(queue.getTopic());
                throw refused;
            }
        });
    }

    private static void awaitOffset(Map<Integer, List<String>> received, long offset) throws Exception {
        Check.eventually(() -> Check.equal(2L, received.values().stream()
            .filter(queue -> queue.stream().anyMatch(read -> read.endsWith("@" + offset))).count()));
    }
}
