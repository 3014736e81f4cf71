package clients;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;

import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.common.message.MessageExt;

/** Every kind of consumer that pulls. */
final class Consuming {
    private Consuming() { }

    static void addTo(Suite suite) {
        suite.smoke("a push consumer gets the backlog and then what is new", onTopic(4, f -> {
            f.sendAll(numbers(0, 40));
            Inbox inbox = f.push();
            inbox.expect(numbers(0, 40));
            f.send("new");
            inbox.expect("new");
        }));

        suite.smoke("an orderly consumer gets each queue in order", onTopic(2, f -> {
            f.sendAll(numbers(0, 80));
            List<MessageExt> read = f.pushOrderly(consumer -> { }, (messages, context) -> ConsumeOrderlyStatus.SUCCESS)
                .take(80);
            int[] next = {0, 1};
            for (MessageExt message : read) {
                Check.equal(String.valueOf(next[message.getQueueId()]), text(message));
                next[message.getQueueId()] += 2;
            }
        }));

        suite.test("each member of a broadcasting group gets every message", onTopic(2, f -> {
            // The enum's package differs between the two releases.
            Fixture.Setup<DefaultMQPushConsumer> broadcasting = consumer -> consumer.setMessageModel(
                Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
            List<Inbox> members = List.of(f.push(broadcasting), f.push(broadcasting));
            f.sendAll(numbers(0, 10));
            for (Inbox member : members) {
                member.expect(numbers(0, 10));
            }
        }));

        suite.test("two groups each get every message", onTopic(2, f -> {
            List<Inbox> groups = List.of(f.push(), f.push(consumer -> consumer.setConsumerGroup(f.group + "-other")));
            f.sendAll(numbers(0, 10));
            for (Inbox group : groups) {
                group.expect(numbers(0, 10));
            }
        }));

        suite.smoke("a lite pull consumer reads what it subscribes to", onTopic(2, f -> {
            f.sendAll(numbers(0, 30));
            Check.sameItems(numbers(0, 30), poll(f.litePull(consumer -> consumer.subscribe(f.topic, "*")), 30));
        }));

        suite.test("a lite pull consumer starts at the offset that it seeks", onTopic(1, f -> {
            f.sendAll(numbers(0, 10));
            f.awaitStored(10);
            DefaultLitePullConsumer consumer = f.litePull(unstarted -> { });
            consumer.assign(List.of(f.queue(0)));
            Check.equal(numbers(0, 10), poll(consumer, 10));
            consumer.seek(f.queue(0), 7);
            Check.equal(numbers(7, 10), poll(consumer, 3));
        }));

        suite.test("a waiting pull is answered by the next send", onTopic(1, f -> {
            FutureTask<PullResult> waiting = Check.inBackground(() -> reader().pullAndWait(f.queue(0), 0));
            Check.fails(TimeoutException.class, () -> waiting.get(1, TimeUnit.SECONDS));
            f.send("awaited");
            Check.equal(List.of("awaited"), texts(waiting.get().getMsgFoundList()));
        }));

        suite.test("a pull at or past the end says where the queue ends", onTopic(1, f -> {
            f.sendAll(numbers(0, 3));
            f.awaitStored(3);
            Check.equal("NO_NEW_MSG next 3 in 0..3", describe(reader().pull(f.queue(0), "*", 3)));
            Check.equal("OFFSET_ILLEGAL next 3 in 0..3", describe(reader().pull(f.queue(0), "*", 99)));
            Check.equal("NO_MATCHED_MSG next 3 in 0..3", describe(reader().pull(f.queue(0), "absent", 0)));
        }));
    }

    private static String describe(PullResult result) {
        return result.getPullStatus() + " next " + result.getNextBeginOffset()
            + " in " + result.getMinOffset() + ".." + result.getMaxOffset();
    }

    static List<String> poll(DefaultLitePullConsumer consumer, int count) throws Exception {
        List<String> polled = new ArrayList<>();
        while (polled.size() < count) {
            List<MessageExt> next = consumer.poll(Check.PATIENCE.toMillis());
            Check.that(!next.isEmpty(), "expected " + count + " messages but got " + polled);
            polled.addAll(texts(next));
        }
        return polled;
    }
}
