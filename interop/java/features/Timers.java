package features;

import static clients.Fixture.numbers;
import static clients.Fixture.onTopic;
import static clients.Fixture.producer;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static features.Popper.SHORT_LEASE;

import clients.Fixture;
import clients.Inbox;
import harness.Check;
import harness.Suite;
import java.time.Duration;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Delivery at a chosen time, and recall. */
final class Timers {
    private static final long DAY = Duration.ofDays(1).toMillis();
    /** Apache rounds a delivery time down to the second. */
    private static final long ROUNDING = Suite.AGAINST_APACHE ? 1000 : 0;

    private Timers() { }

    static void addTo(Suite suite) {
        suite.test("a timer is delivered once, with its id and tag, and not early", onTopic(1, f -> {
            Message message = f.message("timed");
            message.setTags("alarm");
            long due = System.currentTimeMillis() + 3456;
            message.setDeliverTimeMs(due);
            SendResult sent = f.send(message);

            Inbox inbox = f.push(consumer -> consumer.subscribe(f.topic, "alarm"));
            MessageExt read = inbox.take();
            Check.equal(sent.getMsgId(), read.getMsgId());
            Check.that(read.getStoreTimestamp() >= due - ROUNDING, "early by " + (due - read.getStoreTimestamp()));
            inbox.expectNoMore();
        }));

        suite.test("a delay may be given in seconds or in milliseconds", onTopic(1, f -> {
            Message inSeconds = f.message("3000");
            inSeconds.setDelayTimeSec(3);
            f.send(inSeconds);
            Message inMilliseconds = f.message("2500");
            inMilliseconds.setDelayTimeMs(2500);
            f.send(inMilliseconds);
            for (MessageExt read : f.awaitStored(2)) {
                long waited = read.getStoreTimestamp() - read.getBornTimestamp();
                Check.that(waited >= Long.parseLong(text(read)) - ROUNDING, text(read) + " came after " + waited);
            }
        }));

        suite.smoke("a time in the past means now, and one tomorrow does not", onTopic(1, f -> {
            sendAt(f, "tomorrow", System.currentTimeMillis() + DAY);
            sendAt(f, "yesterday", System.currentTimeMillis() - DAY);
            Check.equal(List.of("yesterday"), texts(f.awaitStored(1)));
        }));

        suite.oursAlone("timers a millisecond apart fire in order", onTopic(1, f -> {
            long start = System.currentTimeMillis() + SHORT_LEASE;
            for (int i = 9; i >= 0; i--) {
                sendAt(f, String.valueOf(i), start + i);
            }
            Check.equal(numbers(0, 10), texts(f.awaitStored(10)));
        }));

        suite.test("a recalled timer never fires, and its neighbour does", onTopic(1, f -> {
            long due = System.currentTimeMillis() + SHORT_LEASE;
            SendResult recalled = sendAt(f, "recalled", due);
            sendAt(f, "kept", due + 1000);
            Check.equal(recalled.getMsgId(), producer().recallMessage(f.topic, recalled.getRecallHandle()));
            Check.equal(List.of("kept"), texts(f.awaitStored(1)));
        }));

        suite.oursAlone("a timer may be 400 days ahead, and can be recalled", onTopic(1, f -> {
            SendResult sent = sendAt(f, "distant", System.currentTimeMillis() + 400 * DAY);
            Check.equal(sent.getMsgId(), producer().recallMessage(f.topic, sent.getRecallHandle()));
        }));

        suite.oursAlone("a timer at the size limit fires, and blocks no other", onTopic(1, f -> {
            DefaultMQProducer uncompressed = new DefaultMQProducer(f.group);
            uncompressed.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
            Message large = new Message(f.topic, new byte[4 << 20]);
            large.putUserProperty("padding", "x".repeat(30_000));
            large.setDelayTimeMs(1000);
            f.start(uncompressed).send(large);
            sendAt(f, "small", System.currentTimeMillis() + 1000);
            Check.equal(List.of(4 << 20, 5), f.awaitStored(2).stream().map(read -> read.getBody().length).toList());
        }));
    }

    static SendResult sendAt(Fixture f, String text, long due) throws Exception {
        Message message = f.message(text);
        message.setDeliverTimeMs(due);
        return f.send(message);
    }
}
