package soak;

import static soak.Flow.Fate.DELIVERED;
import static soak.Flow.Fate.ONE_WAY;
import static soak.Flow.Fate.RECALLED;
import static soak.Flow.Fate.ROLLED_BACK;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.UUID;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageConst;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import soak.Flow.Item;

/** The producers and consumers of Apache's remoting client. */
final class Remoting {
    private static Seat<TransactionMQProducer> seat;

    private interface Setup {
        void apply(DefaultMQPushConsumer consumer) throws Exception;
    }

    /** Gives the verdict that it is handed, and when it is asked, the one of the message's flow. */
    private static final class Verdicts implements TransactionListener {
        @Override
        public LocalTransactionState executeLocalTransaction(Message message, Object verdict) {
            return (LocalTransactionState) verdict;
        }

        @Override
        public LocalTransactionState checkLocalTransaction(MessageExt message) {
            return Item.of(text(message)).flow().isWithdrawn()
                ? LocalTransactionState.ROLLBACK_MESSAGE : LocalTransactionState.COMMIT_MESSAGE;
        }
    }

    private Remoting() { }

    static void addFlows() throws Exception {
        seat = new Seat<>(Remoting::newProducer, TransactionMQProducer::shutdown);
        new Flow("remoting plain", "plain", DELIVERED, 300, item -> send(message(item)));
        new Flow("remoting one-way", "plain", ONE_WAY, 1000, item -> seat.client().sendOneway(message(item)));
        new Flow("remoting batch", "bulk", DELIVERED, 200, 32, items ->
            stored(seat.client().send(items.stream().map(Remoting::message).toList())));
        new Flow("remoting FIFO", "fifo", DELIVERED, 500, item ->
            sendInOrder(item, MessageConst.PROPERTY_SHARDING_KEY));
        new Flow("remoting lite", "lite", DELIVERED, 1000, item -> sendInOrder(item, MessageConst.PROPERTY_LITE_TOPIC));
        new Flow("remoting poison", "poison", DELIVERED, 3000, item -> send(message(item)));
        new Flow("remoting timer", "delayed", DELIVERED, 1000, item -> sendTimer(item.after(Main.delay(item))));
        new Flow("remoting recalled", "delayed", RECALLED, 2000, item ->
            seat.client().recallMessage("delayed", sendTimer(item.after(Main.RECALL_MILLIS)).getRecallHandle()));
        new Flow("remoting delay level", "delayed", DELIVERED, 2000, item -> {
            // Level 5 is a minute, counted from the server's time, which may be behind what we know of it.
            Message message = message(item.after(30_000));
            message.setDelayTimeLevel(5);
            send(message);
        });
        transactions("committed", DELIVERED, LocalTransactionState.COMMIT_MESSAGE);
        transactions("rolled back", ROLLED_BACK, LocalTransactionState.ROLLBACK_MESSAGE);
        transactions("committed on a check", DELIVERED, LocalTransactionState.UNKNOW);
        transactions("rolled back on a check", ROLLED_BACK, LocalTransactionState.UNKNOW);
    }

    static void addGroups() throws Exception {
        for (String topic : List.of("plain", "delayed", "transactions")) {
            push(new Group("remoting-push-" + topic, topic), consumer -> { });
        }
        push(new Group("remoting-tag", "bulk").wanting(item -> item.tag().equals("tag-3")),
            consumer -> consumer.subscribe("bulk", "tag-3"));
        push(new Group("remoting-sql", "plain").wanting(item -> item.share() < 30),
            consumer -> consumer.subscribe("plain", MessageSelector.bySql("share < 30")));
        pull(new Group("remoting-pull", "bulk"));

        Group popping = Admin.create(new Group("remoting-pop", "plain"), config -> { });
        Admin.makePop(popping);
        push(popping, consumer -> consumer.setClientRebalance(false));

        Group orderly = new Group("remoting-orderly", "fifo").inOrder();
        push(orderly, consumer -> consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
            take(orderly, messages);
            return ConsumeOrderlyStatus.SUCCESS;
        }));

        Group failing = new Group("remoting-failing", "poison");
        push(failing, consumer -> {
            consumer.setMaxReconsumeTimes(2);
            consumer.registerMessageListener(listener(failing, ConsumeConcurrentlyStatus.RECONSUME_LATER));
        });
        readDeadLetters(failing);
    }

    static void readDeadLetters(Group failing) throws Exception {
        push(new Group(failing.name + "-dead-letters", failing.topic), consumer -> {
            consumer.unsubscribe(failing.topic);
            consumer.subscribe("%DLQ%" + failing.name, "*");
        });
    }

    /** Connections of its own, and heartbeats that keep up with the server's clock. */
    static <T extends ClientConfig> T configured(T client) {
        client.setNamesrvAddr(System.getenv("NAMESRV_ADDR"));
        client.setInstanceName(UUID.randomUUID().toString());
        client.setMqClientApiTimeout(Main.TIMEOUT);
        client.setHeartbeatBrokerInterval(30_000 / Server.PACE);
        return client;
    }

    /** It never repeats a send, so that one which fails is simply not acknowledged. */
    private static TransactionMQProducer newProducer() throws Exception {
        TransactionMQProducer producer = configured(new TransactionMQProducer("producers"));
        producer.setTransactionListener(new Verdicts());
        producer.setSendMsgTimeout(Main.TIMEOUT);
        producer.setRetryTimesWhenSendFailed(0);
        producer.start();
        return producer;
    }

    private static void transactions(String kind, Flow.Fate fate, LocalTransactionState verdict) {
        new Flow("remoting " + kind, "transactions", fate, 2000, item ->
            stored(seat.client().sendMessageInTransaction(message(item), verdict)));
    }

    private static Message message(Item item) {
        Message message = new Message(item.flow().topic, item.tag(), "number-" + item.number(), item.body());
        message.putUserProperty("share", String.valueOf(item.share()));
        return message;
    }

    private static SendResult send(Message message) throws Exception {
        return stored(seat.client().send(message));
    }

    private static SendResult sendTimer(Item item) throws Exception {
        Message message = message(item);
        message.setDeliverTimeMs(item.due());
        return send(message);
    }

    private static void sendInOrder(Item item, String keyProperty) throws Exception {
        Message message = message(item);
        MessageAccessor.putProperty(message, keyProperty, item.key());
        MessageQueue queue = new MessageQueue(message.getTopic(), "broker-a", item.number() % Admin.QUEUES);
        stored(seat.client().send(message, queue));
    }

    private static SendResult stored(SendResult result) throws IOException {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IOException(result.toString());
        }
        return result;
    }

    private static void push(Group group, Setup setup) throws Exception {
        new Seat<>(() -> {
            DefaultMQPushConsumer consumer = configured(new DefaultMQPushConsumer(group.name));
            consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
            consumer.setConsumeThreadMin(2);
            consumer.setConsumeMessageBatchMaxSize(8);
            consumer.subscribe(group.topic, "*");
            consumer.registerMessageListener(listener(group, ConsumeConcurrentlyStatus.CONSUME_SUCCESS));
            setup.apply(consumer);
            consumer.start();
            return consumer;
        }, DefaultMQPushConsumer::shutdown);
    }

    private static void pull(Group group) throws Exception {
        Seat.of(() -> {
            DefaultLitePullConsumer consumer = configured(new DefaultLitePullConsumer(group.name));
            consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
            consumer.setPullBatchSize(100);
            consumer.setPullThreadNums(Admin.QUEUES);
            consumer.subscribe(group.topic, "*");
            consumer.start();
            return new Loop(group.name, 0, () -> take(group, consumer.poll(1000))).using(consumer::shutdown);
        });
    }

    private static MessageListenerConcurrently listener(Group group, ConsumeConcurrentlyStatus status) {
        return (messages, context) -> {
            take(group, messages);
            return status;
        };
    }

    private static void take(Group group, List<MessageExt> messages) {
        messages.forEach(message -> group.take(text(message), message.getStoreTimestamp()));
    }

    private static String text(Message message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }
}
