package soak;

import static soak.Flow.Fate.DELIVERED;
import static soak.Flow.Fate.RECALLED;
import static soak.Flow.Fate.ROLLED_BACK;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.LitePushConsumer;
import org.apache.rocketmq.client.apis.consumer.MessageListener;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;
import org.apache.rocketmq.remoting.protocol.subscription.CustomizedRetryPolicy;
import soak.Flow.Item;

/** The producers and consumers of Apache's gRPC client. */
final class Grpc {
    private static final ClientServiceProvider CLIENTS = ClientServiceProvider.loadService();
    private static final ClientConfiguration CONFIGURATION = ClientConfiguration.newBuilder()
        .setEndpoints(System.getenv("GRPC_ADDR")).setRequestTimeout(Duration.ofMillis(Main.TIMEOUT)).build();
    private static final Duration LEASE = Duration.ofMinutes(1);

    private static Seat<Producer> seat;

    private interface Verdict {
        void give(Transaction transaction) throws ClientException;
    }

    private Grpc() { }

    static void addFlows() throws Exception {
        seat = Seat.of(() -> CLIENTS.newProducerBuilder().setClientConfiguration(CONFIGURATION).setMaxAttempts(1)
            .setTopics("transactions").setTransactionChecker(message -> Item.of(text(message)).flow().isWithdrawn()
                ? TransactionResolution.ROLLBACK : TransactionResolution.COMMIT).build());
        new Flow("gRPC plain", "plain", DELIVERED, 500, item -> send(message(item)));
        new Flow("gRPC FIFO", "fifo", DELIVERED, 1000, item -> send(message(item).setMessageGroup(item.key())));
        new Flow("gRPC lite", "lite", DELIVERED, 1000, item -> send(message(item).setLiteTopic(item.key())));
        new Flow("gRPC priority", "priority", DELIVERED, 2000, item ->
            send(message(item).setPriority(item.number() % Admin.QUEUES)));
        new Flow("gRPC poison", "poison", DELIVERED, 3000, item -> send(message(item)));
        new Flow("gRPC timer", "delayed", DELIVERED, 1000, item -> sendTimer(item.after(Main.delay(item))));
        new Flow("gRPC recalled", "delayed", RECALLED, 2000, item ->
            seat.client().recallMessage("delayed", sendTimer(item.after(Main.RECALL_MILLIS)).getRecallHandle()));
        transactions("committed", DELIVERED, Transaction::commit);
        transactions("rolled back", ROLLED_BACK, Transaction::rollback);
        transactions("committed on a check", DELIVERED, transaction -> { });
        transactions("rolled back on a check", ROLLED_BACK, transaction -> { });
    }

    static void addGroups() throws Exception {
        simple(new Group("grpc-simple-plain", "plain"), FilterExpression.SUB_ALL);
        simple(new Group("grpc-simple-transactions", "transactions"), FilterExpression.SUB_ALL);
        simple(new Group("grpc-simple-priority", "priority"), FilterExpression.SUB_ALL);
        simple(new Group("grpc-simple-fifo", "fifo").inOrder(), FilterExpression.SUB_ALL);
        simple(new Group("grpc-sql", "bulk").wanting(item -> item.share() == 7),
            new FilterExpression("share = 7", FilterExpressionType.SQL92));
        simple(new Group("grpc-tag", "plain").wanting(item -> item.tag().equals("tag-3")),
            new FilterExpression("tag-3"));
        push(new Group("grpc-push-delayed", "delayed"), ConsumeResult.SUCCESS);
        push(Admin.create(new Group("grpc-push-fifo", "fifo").inOrder(),
            config -> config.setConsumeMessageOrderly(true)), ConsumeResult.SUCCESS);
        lite(Admin.create(new Group("grpc-lite", "lite").inOrder(), config -> {
            config.setConsumeMessageOrderly(true);
            config.setAttributes(Map.of("+lite.bind.topic", "lite"));
        }));

        Group failing = Admin.create(new Group("grpc-failing", "poison"), config -> {
            config.setRetryMaxTimes(2);
            config.getGroupRetryPolicy().setCustomizedRetryPolicy(new CustomizedRetryPolicy(new long[] {9000, 9000}));
        });
        push(failing, ConsumeResult.FAILURE);
        Remoting.readDeadLetters(failing);
    }

    private static void transactions(String kind, Flow.Fate fate, Verdict verdict) {
        new Flow("gRPC " + kind, "transactions", fate, 2000, item -> {
            Producer producer = seat.client();
            Transaction transaction = producer.beginTransaction();
            producer.send(message(item).build(), transaction);
            verdict.give(transaction);
        });
    }

    private static MessageBuilder message(Item item) {
        return CLIENTS.newMessageBuilder().setTopic(item.flow().topic).setBody(item.body()).setTag(item.tag())
            .setKeys("number-" + item.number()).addProperty("share", String.valueOf(item.share()));
    }

    private static SendReceipt send(MessageBuilder message) throws ClientException {
        return seat.client().send(message.build());
    }

    private static SendReceipt sendTimer(Item item) throws ClientException {
        return send(message(item).setDeliveryTimestamp(item.due()));
    }

    private static void simple(Group group, FilterExpression filter) throws Exception {
        Seat.of(() -> {
            SimpleConsumer consumer = CLIENTS.newSimpleConsumerBuilder().setClientConfiguration(CONFIGURATION)
                .setConsumerGroup(group.name).setSubscriptionExpressions(Map.of(group.topic, filter))
                .setAwaitDuration(Duration.ofSeconds(5)).build();
            return new Loop(group.name, 700, () -> {
                for (MessageView message : consumer.receive(32, LEASE)) {
                    group.take(text(message), Server.now());
                    consumer.ackAsync(message);
                }
            }).using(consumer);
        });
    }

    private static void push(Group group, ConsumeResult result) throws Exception {
        Seat.of(() -> CLIENTS.newPushConsumerBuilder().setClientConfiguration(CONFIGURATION)
            .setConsumerGroup(group.name).setSubscriptionExpressions(Map.of(group.topic, FilterExpression.SUB_ALL))
            .setConsumptionThreadCount(2).setMessageListener(listener(group, result)).build());
    }

    private static void lite(Group group) throws Exception {
        Seat.of(() -> {
            LitePushConsumer consumer = CLIENTS.newLitePushConsumerBuilder().setClientConfiguration(CONFIGURATION)
                .bindTopic(group.topic).setConsumerGroup(group.name).setConsumptionThreadCount(2)
                .setMessageListener(listener(group, ConsumeResult.SUCCESS)).build();
            for (int key = 0; key < Flow.KEYS; key++) {
                consumer.subscribeLite("key-" + key);
            }
            return consumer;
        });
    }

    private static MessageListener listener(Group group, ConsumeResult result) {
        return message -> {
            group.take(text(message), Server.now());
            return result;
        };
    }

    private static String text(MessageView message) {
        return StandardCharsets.UTF_8.decode(message.getBody()).toString();
    }
}
