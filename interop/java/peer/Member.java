package peer;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

/**
 * A push consumer that shares its group with the Rust client's tests, until its input ends.
 * Arguments: TOPIC GROUP concurrently|orderly. It prints "queues N" whenever its share changes, and
 * "got TOPIC BODY ATTEMPT" for each message.
 */
public final class Member {
    private Member() { }

    public static void main(String[] arguments) throws Exception {
        String topic = arguments[0];
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(arguments[1]);
        consumer.setNamesrvAddr(Objects.requireNonNull(System.getenv("NAMESRV_ADDR"), "NAMESRV_ADDR"));
        consumer.setMqClientApiTimeout(30_000);
        consumer.setPersistConsumerOffsetInterval(1000);
        consumer.setAwaitTerminationMillisWhenShutdown(30_000);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        if ("orderly".equals(arguments[2])) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                report(messages);
                return ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                report(messages);
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        consumer.start();

        Thread watcher = new Thread(() -> reportShare(consumer, topic));
        watcher.setDaemon(true);
        watcher.start();
        System.in.readAllBytes();
        consumer.shutdown();
        Runtime.getRuntime().halt(0);
    }

    private static void report(List<MessageExt> messages) {
        for (MessageExt message : messages) {
            String body = new String(message.getBody(), StandardCharsets.UTF_8);
            System.out.println("got " + message.getTopic() + " " + body + " " + (message.getReconsumeTimes() + 1));
        }
    }

    private static void reportShare(DefaultMQPushConsumer consumer, String topic) {
        var instance = MQClientManager.getInstance().getOrCreateMQClientInstance(consumer);
        var state = instance.selectConsumer(consumer.getConsumerGroup());
        long reported = 0;
        while (true) {
            long share = state.consumerRunningInfo().getMqTable().keySet().stream()
                .filter(queue -> queue.getTopic().equals(topic)).count();
            if (share != reported) {
                System.out.println("queues " + share);
                reported = share;
            }
            LockSupport.parkNanos(200_000_000);
        }
    }
}
