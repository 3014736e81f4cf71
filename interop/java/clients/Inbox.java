package clients;

import harness.Check;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;

/** What a push consumer has been handed, in order of arrival. */
public final class Inbox {
    /** How long to watch for a message that must not come, in milliseconds. */
    public static final long SILENCE = 2000;

    public final DefaultMQPushConsumer consumer;
    private final BlockingQueue<MessageExt> arrived = new LinkedBlockingQueue<>();

    Inbox(DefaultMQPushConsumer consumer) {
        this.consumer = consumer;
    }

    /** Keeps copies, because the client changes a message that it retries. */
    void add(List<MessageExt> messages) {
        for (MessageExt message : messages) {
            MessageExt copy = new MessageExt();
            MessageAccessor.setProperties(copy, new HashMap<>(message.getProperties()));
            copy.setTopic(message.getTopic());
            copy.setBody(message.getBody());
            copy.setMsgId(message.getMsgId());
            copy.setQueueId(message.getQueueId());
            copy.setStoreTimestamp(message.getStoreTimestamp());
            copy.setReconsumeTimes(message.getReconsumeTimes());
            arrived.add(copy);
        }
    }

    public List<MessageExt> take(int count) throws InterruptedException {
        List<MessageExt> taken = new ArrayList<>();
        while (taken.size() < count) {
            MessageExt next = arrived.poll(Check.PATIENCE.toSeconds(), TimeUnit.SECONDS);
            Check.that(next != null, "expected " + count + " messages but got " + Fixture.texts(taken));
            taken.add(next);
        }
        return taken;
    }

    public MessageExt take() throws InterruptedException {
        return take(1).get(0);
    }

    /** The next messages are these, in any order. */
    public void expect(List<String> texts) throws InterruptedException {
        Check.sameItems(texts, Fixture.texts(take(texts.size())));
    }

    public void expect(String... texts) throws InterruptedException {
        expect(List.of(texts));
    }

    public void expectNoMore() throws InterruptedException {
        Thread.sleep(SILENCE);
        Check.equal(List.of(), Fixture.texts(List.copyOf(arrived)));
    }

    /** Waits until the consumer works on exactly so many of the topic's queues. */
    public void awaitQueues(String topic, int count) throws Exception {
        var table = Fixture.instanceOf(consumer).selectConsumer(consumer.getConsumerGroup());
        Check.eventually(() -> Check.equal((long) count, table.consumerRunningInfo().getMqTable().keySet().stream()
            .filter(queue -> queue.getTopic().equals(topic)).count()));
    }
}
