package clients;

import harness.Check;
import harness.Suite;
import java.nio.charset.StandardCharsets;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** One case's own topic and consumer group, and the clients that it starts on them. */
public final class Fixture implements AutoCloseable {
    public static final String NAMESRV = Objects.requireNonNull(System.getenv("NAMESRV_ADDR"), "NAMESRV_ADDR");
    public static final String BROKER = System.getenv("BROKER_ADDR");
    public static final String BROKER_NAME = "broker-a";
    public static final String CLUSTER = "DefaultCluster";
    /** For one request, in milliseconds. */
    public static final int TIMEOUT = 30_000;

    private static final AtomicInteger SERIAL = new AtomicInteger();
    private static DefaultMQProducer sharedProducer;
    private static Reader sharedReader;

    public final String topic;
    public final String group;
    private final Deque<Runnable> shutdowns = new ConcurrentLinkedDeque<>();

    /** What a case does with its fixture. */
    public interface Case {
        void run(Fixture fixture) throws Exception;
    }

    /** Sets options on a client before it starts. */
    public interface Setup<T> {
        void apply(T client) throws Exception;
    }

    public Fixture(String topic, String group) {
        this.topic = topic;
        this.group = group;
    }

    /** A case on a new topic of so many queues. */
    public static Suite.Body onTopic(int queues, Case body) {
        return withoutTopic(fixture -> {
            createTopic(fixture.topic, queues);
            body.run(fixture);
        });
    }

    /** A case whose topic does not exist yet. */
    public static Suite.Body withoutTopic(Case body) {
        return () -> {
            try (Fixture fixture = new Fixture(uniqueName("topic"), uniqueName("group"))) {
                body.run(fixture);
            }
        };
    }

    public static String uniqueName(String kind) {
        return kind + "-" + ProcessHandle.current().pid() + "-" + SERIAL.incrementAndGet();
    }

    public static void createTopic(String topic, int queues) throws Exception {
        instanceOf(producer()).getMQAdminImpl().createTopic(CLUSTER, topic, queues);
        awaitRoute(topic);
    }

    public static void awaitRoute(String topic) throws Exception {
        Check.eventually(() -> producer().fetchPublishMessageQueues(topic));
    }

    /** The producer that all cases share. */
    public static synchronized DefaultMQProducer producer() throws Exception {
        if (sharedProducer == null) {
            sharedProducer = started(new DefaultMQProducer(uniqueName("producers")));
        }
        return sharedProducer;
    }

    /** The reader that all cases share. */
    public static synchronized Reader reader() throws Exception {
        if (sharedReader == null) {
            sharedReader = new Reader();
        }
        return sharedReader;
    }

    /** The connections and caches behind a client. */
    public static MQClientInstance instanceOf(ClientConfig client) {
        return MQClientManager.getInstance().getOrCreateMQClientInstance(client);
    }

    /** The request layer of the shared producer. */
    public static MQClientAPIImpl api() throws Exception {
        return instanceOf(producer()).getMQClientAPIImpl();
    }

    public static String text(Message message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }

    public static List<String> texts(List<? extends Message> messages) {
        return messages.stream().map(Fixture::text).toList();
    }

    /** The texts "0", "1" and so on, from the first number up to the second. */
    public static List<String> numbers(int from, int to) {
        return IntStream.range(from, to).mapToObj(String::valueOf).toList();
    }

    /** Starts a producer of this case's own. The broker knows it by the time this returns. */
    public <T extends DefaultMQProducer> T start(T producer) throws Exception {
        started(producer);
        onClose(producer::shutdown);
        instanceOf(producer).updateTopicRouteInfoFromNameServer(CLUSTER);
        Check.eventually(() -> {
            instanceOf(producer).sendHeartbeatToAllBrokerWithLock();
            api().getProducerConnectionList(BROKER, producer.getProducerGroup(), TIMEOUT);
        });
        return producer;
    }

    public Message message(String text) {
        return new Message(topic, text.getBytes(StandardCharsets.UTF_8));
    }

    public MessageQueue queue(int id) {
        return new MessageQueue(topic, BROKER_NAME, id);
    }

    public SendResult send(Message message) throws Exception {
        return stored(producer().send(message));
    }

    public SendResult send(String text) throws Exception {
        return send(message(text));
    }

    public SendResult sendTagged(String tag, String text) throws Exception {
        Message message = message(text);
        message.setTags(tag);
        return send(message);
    }

    /** Sends the texts in order, to each queue in turn. */
    public void sendAll(List<String> texts) throws Exception {
        int queues = producer().fetchPublishMessageQueues(topic).size();
        for (int i = 0; i < texts.size(); i++) {
            stored(producer().send(message(texts.get(i)), queue(i % queues)));
        }
    }

    /** Waits until the topic holds so many messages, and returns all that it holds. */
    public List<MessageExt> awaitStored(int count) throws Exception {
        return reader().await(topic, count);
    }

    /** Waits until the group's offsets in the topic's queues add up to this. */
    public void awaitCommitted(long total) throws Exception {
        Check.eventually(() -> Check.equal(total, api().getConsumeStats(BROKER, group, topic, TIMEOUT)
            .getOffsetTable().values().stream().mapToLong(queue -> queue.getConsumerOffset()).sum()));
    }

    /** A push consumer of the whole topic, from its start, that accepts every message. */
    public Inbox push() throws Exception {
        return push(consumer -> { });
    }

    public Inbox push(Setup<DefaultMQPushConsumer> setup) throws Exception {
        return push(setup, (messages, context) -> ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
    }

    public Inbox push(Setup<DefaultMQPushConsumer> setup, MessageListenerConcurrently verdict) throws Exception {
        Inbox inbox = new Inbox(pushConsumer(setup));
        inbox.consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            inbox.add(messages);
            return verdict.consumeMessage(messages, context);
        });
        inbox.consumer.start();
        return inbox;
    }

    public Inbox pushOrderly(Setup<DefaultMQPushConsumer> setup, MessageListenerOrderly verdict) throws Exception {
        Inbox inbox = new Inbox(pushConsumer(setup));
        inbox.consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
            inbox.add(messages);
            return verdict.consumeMessage(messages, context);
        });
        inbox.consumer.start();
        return inbox;
    }

    /** A lite pull consumer that starts at the first offset and commits only when told to. */
    public DefaultLitePullConsumer litePull(Setup<DefaultLitePullConsumer> setup) throws Exception {
        DefaultLitePullConsumer consumer = configured(new DefaultLitePullConsumer(group));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setAutoCommit(false);
        setup.apply(consumer);
        consumer.start();
        onClose(consumer::shutdown);
        return consumer;
    }

    public void onClose(Runnable shutdown) {
        shutdowns.push(shutdown);
    }

    @Override
    public void close() {
        shutdowns.forEach(Runnable::run);
    }

    /** Gives a client connections of its own, and short periods so that cases end sooner. */
    public static <T extends ClientConfig> T configured(T client) {
        client.setNamesrvAddr(NAMESRV);
        client.setInstanceName(uniqueName("client"));
        client.setMqClientApiTimeout(TIMEOUT);
        client.setPollNameServerInterval(2000);
        client.setPersistConsumerOffsetInterval(1000);
        return client;
    }

    private DefaultMQPushConsumer pushConsumer(Setup<DefaultMQPushConsumer> setup) throws Exception {
        DefaultMQPushConsumer consumer = configured(new DefaultMQPushConsumer(group));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeThreadMin(2);
        consumer.setAwaitTerminationMillisWhenShutdown(TIMEOUT);
        consumer.subscribe(topic, "*");
        setup.apply(consumer);
        onClose(consumer::shutdown);
        return consumer;
    }

    /** A producer that never repeats a send, so that a failure or a duplicate is the server's. */
    private static <T extends DefaultMQProducer> T started(T producer) throws Exception {
        configured(producer).setPollNameServerInterval(30_000);
        producer.setSendMsgTimeout(TIMEOUT);
        producer.setRetryTimesWhenSendFailed(0);
        producer.setRetryTimesWhenSendAsyncFailed(0);
        producer.start();
        return producer;
    }

    private static SendResult stored(SendResult result) {
        Check.equal(SendStatus.SEND_OK, result.getSendStatus());
        return result;
    }
}
