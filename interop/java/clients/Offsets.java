package clients;

import static clients.Fixture.api;
import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.reader;

import harness.Check;
import harness.Suite;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.rocketmq.client.MQAdmin;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;

/** Where a group starts, resumes and is reset to. */
final class Offsets {
    private Offsets() { }

    static void addTo(Suite suite) {
        suite.test("a push consumer resumes where its group stopped", onTopic(2, f -> {
            consumeAndLeave(f, numbers(0, 10));
            f.sendAll(numbers(10, 14));
            Inbox successor = f.push();
            successor.expect(numbers(10, 14));
            successor.expectNoMore();
        }));

        suite.test("a lite pull consumer resumes at its last commit, not its last poll", onTopic(1, f -> {
            f.sendAll(numbers(0, 5));
            DefaultLitePullConsumer first = f.litePull(consumer -> consumer.subscribe(f.topic, "*"));
            Consuming.poll(first, 5);
            first.commit(Set.of(f.queue(0)), true);
            f.awaitCommitted(5);
            f.sendAll(numbers(5, 8));
            Consuming.poll(first, 3);
            first.shutdown();
            Check.equal(numbers(5, 8), Consuming.poll(f.litePull(consumer -> consumer.subscribe(f.topic, "*")), 3));
        }));

        suite.test("a new group that starts from the last offset reads a young topic whole", onTopic(1, f -> {
            f.sendAll(numbers(0, 3));
            f.awaitStored(3);
            f.push(consumer -> consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET))
                .expect(numbers(0, 3));
        }));

        suite.test("a queue tells its bounds, its age and the offset at a time", onTopic(1, f -> {
            long between = sendEitherSideOfNow(f);
            MQAdmin admin = reader().admin();
            Check.equal(List.of(0L, 6L), List.of(admin.minOffset(f.queue(0)), admin.maxOffset(f.queue(0))));
            Check.equal(f.awaitStored(6).get(0).getStoreTimestamp(), admin.earliestMsgStoreTime(f.queue(0)));
            Check.equal(0L, admin.searchOffset(f.queue(0), 1));
            Check.equal(3L, admin.searchOffset(f.queue(0), between));
            Check.equal(6L, admin.searchOffset(f.queue(0), System.currentTimeMillis() + 60_000));
        }));

        suite.test("a reset makes a running consumer read again", onTopic(1, f -> {
            long between = sendEitherSideOfNow(f);
            Inbox inbox = f.push();
            inbox.expect(numbers(0, 6));
            f.awaitCommitted(6);
            Check.equal(Map.of(f.queue(0), 3L), reset(f, between));
            inbox.expect(numbers(3, 6));
        }));

        suite.test("a reset holds for a group that is offline", onTopic(1, f -> {
            long between = sendEitherSideOfNow(f);
            Inbox first = f.push();
            first.expect(numbers(0, 6));
            f.awaitCommitted(6);
            first.consumer.shutdown();
            Check.equal(Map.of(f.queue(0), 3L), reset(f, between));
            f.push().expect(numbers(3, 6));
        }));
    }

    private static void consumeAndLeave(Fixture f, List<String> texts) throws Exception {
        f.sendAll(texts);
        Inbox inbox = f.push();
        inbox.expect(texts);
        f.awaitCommitted(texts.size());
        inbox.consumer.shutdown();
    }

    /** Stores three messages before the time that it returns, and three after. */
    private static long sendEitherSideOfNow(Fixture f) throws Exception {
        f.sendAll(numbers(0, 3));
        Thread.sleep(20);
        long between = System.currentTimeMillis();
        Thread.sleep(20);
        f.sendAll(numbers(3, 6));
        f.awaitStored(6);
        return between;
    }

    private static Map<MessageQueue, Long> reset(Fixture f, long time) throws Exception {
        return api().invokeBrokerToResetOffset(Fixture.BROKER, f.topic, f.group, time, true, Fixture.TIMEOUT);
    }
}
