package clients;

import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;

import harness.Check;
import harness.Suite;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Delay levels, and the retries and dead letters of consumers that pull. */
final class Retries {
    private Retries() { }

    static void addTo(Suite suite) {
        suite.test("a failed message comes back after ten seconds, as itself", onTopic(1, f -> {
            Inbox inbox = f.push(consumer -> { }, (messages, context) -> messages.get(0).getReconsumeTimes() == 0
                ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
            SendResult sent = f.sendTagged("tag", "flaky");
            MessageExt first = inbox.take();
            MessageExt again = inbox.take();
            Check.equal(List.of(f.topic, sent.getMsgId(), "tag", "flaky", 1),
                List.of(again.getTopic(), again.getMsgId(), again.getTags(), text(again), again.getReconsumeTimes()));
            Check.that(again.getStoreTimestamp() - first.getStoreTimestamp() >= 10_000, "it came back early");
            inbox.expectNoMore();
        }));

        suite.test("a message that keeps failing becomes a dead letter", onTopic(1, f -> {
            Inbox inbox = f.push(consumer -> consumer.setMaxReconsumeTimes(2), failWithLevel(1));
            SendResult sent = f.send("poison");
            Check.equal(List.of(0, 1, 2), inbox.take(3).stream().map(MessageExt::getReconsumeTimes).toList());
            MessageExt dead = onlyDeadLetter(f);
            Check.equal(List.of("poison", sent.getMsgId(), f.topic),
                List.of(text(dead), dead.getMsgId(), dead.getProperty("RETRY_TOPIC")));
            inbox.expectNoMore();
        }));

        suite.test("a negative delay level makes a dead letter at once", onTopic(1, f -> {
            Inbox inbox = f.push(consumer -> { }, failWithLevel(-1));
            f.send("hopeless");
            Check.equal("hopeless", text(onlyDeadLetter(f)));
            inbox.expect("hopeless");
            inbox.expectNoMore();
        }));

        suite.test("an orderly consumer retries in place, gives up, and moves on", onTopic(1, f -> {
            f.sendAll(List.of("poison", "next"));
            Inbox inbox = f.pushOrderly(consumer -> consumer.setMaxReconsumeTimes(1),
                (messages, context) -> text(messages.get(0)).equals("poison")
                    ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT : ConsumeOrderlyStatus.SUCCESS);
            Check.equal(List.of("poison", "poison", "next"), texts(inbox.take(3)));
            Check.equal("poison", text(onlyDeadLetter(f)));
        }));

        suite.test("one group's retries do not reach another", onTopic(1, f -> {
            Inbox failing = f.push(consumer -> consumer.setMaxReconsumeTimes(1), failWithLevel(1));
            Inbox other = f.push(consumer -> consumer.setConsumerGroup(f.group + "-other"));
            f.send("once");
            failing.expect("once", "once");
            other.expect("once");
            other.expectNoMore();
        }));

        suite.test("a message with a delay level waits that long", onTopic(1, f -> {
            for (int level : new int[] {18, 2, 1}) {
                Message message = f.message("level " + level);
                message.setDelayTimeLevel(level);
                f.send(message);
            }
            Map<String, Long> waited = f.awaitStored(2).stream().collect(
                Collectors.toMap(Fixture::text, read -> read.getStoreTimestamp() - read.getBornTimestamp()));
            Check.equal(Set.of("level 1", "level 2"), waited.keySet());
            Check.that(waited.get("level 1") >= 1000 && waited.get("level 2") >= 5000, "early: " + waited);
        }));
    }

    private static MessageListenerConcurrently failWithLevel(int level) {
        return (messages, context) -> {
            context.setDelayLevelWhenNextConsume(level);
            return ConsumeConcurrentlyStatus.RECONSUME_LATER;
        };
    }

    private static MessageExt onlyDeadLetter(Fixture f) throws Exception {
        List<MessageExt> dead = reader().await("%DLQ%" + f.group, 1);
        Check.equal(1, dead.size());
        return dead.get(0);
    }
}
