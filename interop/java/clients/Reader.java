package clients;

import harness.Check;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import org.apache.rocketmq.client.MQAdmin;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Reads queues, offsets and indexes directly, with the older pull consumer. */
@SuppressWarnings("deprecation")
public final class Reader {
    private final DefaultMQPullConsumer consumer;

    Reader() throws Exception {
        // In a group of its own, the reader takes no queues from the consumers under test.
        consumer = Fixture.configured(new DefaultMQPullConsumer(Fixture.uniqueName("readers")));
        consumer.setPollNameServerInterval(30_000);
        consumer.setConsumerPullTimeoutMillis(Fixture.TIMEOUT);
        consumer.start();
    }

    public MQAdmin admin() {
        return consumer;
    }

    public PullResult pull(MessageQueue queue, String tags, long offset) throws Exception {
        return consumer.pull(queue, tags, offset, 32);
    }

    public PullResult pull(MessageQueue queue, MessageSelector selector, long offset) throws Exception {
        return consumer.pull(queue, selector, offset, 32);
    }

    public PullResult pullAndWait(MessageQueue queue, long offset) throws Exception {
        return consumer.pullBlockIfNotFound(queue, "*", offset, 32);
    }

    /** All that a topic holds now, queue by queue. */
    public List<MessageExt> all(String topic) throws Exception {
        List<MessageExt> found = new ArrayList<>();
        for (MessageQueue queue : new TreeSet<>(consumer.fetchSubscribeMessageQueues(topic))) {
            PullResult result = pull(queue, "*", 0);
            while (result.getPullStatus() == PullStatus.FOUND) {
                found.addAll(result.getMsgFoundList());
                result = pull(queue, "*", result.getNextBeginOffset());
            }
        }
        return found;
    }

    /** Waits until the topic holds so many messages, and returns all that it holds. */
    public List<MessageExt> await(String topic, int count) throws Exception {
        return Check.eventuallyGet(() -> {
            List<MessageExt> found = all(topic);
            Check.that(found.size() >= count, topic + " holds " + found.size() + " of " + count + " messages");
            return found;
        });
    }

    /** Waits for the first message with this key. */
    public MessageExt awaitKey(String topic, String key) throws Exception {
        return Check.eventuallyGet(
            () -> consumer.queryMessage(topic, key, 32, 0, Long.MAX_VALUE).getMessageList().get(0));
    }
}
