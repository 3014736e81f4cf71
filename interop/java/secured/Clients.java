package secured;

import harness.Check;
import harness.Suite;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientConfigurationBuilder;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;

/** Apache's two Java clients, with right credentials, wrong ones and none. */
public final class Clients {
    private static final ClientServiceProvider GRPC = ClientServiceProvider.loadService();
    private static final byte[] BODY = "两杯咖啡".getBytes(StandardCharsets.UTF_8);
    private static final RPCHook SHOP = hook("shop", "of-shop");

    private Clients() { }

    /** Sends one message as the user "shop" with this secret, or with no credentials for null. */
    private interface Sender {
        void send(String secret, String topic) throws Exception;
    }

    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite("java, " + System.getenv("LABEL"));
        suite.smoke("remoting works with the right secret", () -> roundTrip("shop-java", false));
        suite.test("remoting works over TLS", () -> roundTrip("shop-java-tls", true));
        suite.smoke("remoting is refused without the secret or the right", () -> refusals("shop-java", Clients::ask));
        suite.test("a consumer that may only subscribe retries and dead-letters", Clients::retries);
        suite.test("a check-back is answered", Clients::checkBack);
        suite.smoke("gRPC works with the right secret", Clients::grpcRoundTrip);
        suite.smoke("gRPC is refused without the secret or the right", () ->
            refusals("shop-java-grpc", Clients::sendGrpc));
        suite.run(7);
    }

    static RPCHook hook(String user, String secret) {
        return secret == null ? null : new AclClientRPCHook(new SessionCredentials(user, secret));
    }

    private static void refusals(String topic, Sender sender) {
        refused("no credentials", () -> sender.send(null, topic));
        refused("signature is wrong", () -> sender.send("guessed", topic));
        refused("lacks Pub", () -> sender.send("of-shop", "secrets"));
    }

    private static void refused(String words, Suite.Body body) {
        StringWriter trace = new StringWriter();
        Check.fails(Exception.class, body).printStackTrace(new PrintWriter(trace));
        Check.contains(trace.toString(), words);
    }

    private static <T extends ClientConfig> T aimed(T client, boolean overTls) {
        client.setNamesrvAddr(System.getenv("REMOTING_ADDR"));
        client.setInstanceName(UUID.randomUUID().toString());
        client.setMqClientApiTimeout(20_000);
        client.setUseTLS(overTls);
        return client;
    }

    private static DefaultMQProducer producer(RPCHook hook, boolean overTls) throws Exception {
        DefaultMQProducer producer = aimed(new DefaultMQProducer("tills", hook), overTls);
        producer.setSendMsgTimeout(20_000);
        producer.start();
        return producer;
    }

    /** A proxy refuses the route already, and a send would hide why. */
    @SuppressWarnings("deprecation")
    private static void ask(String secret, String topic) throws Exception {
        DefaultMQProducer producer = producer(hook("shop", secret), false);
        producer.getDefaultMQProducerImpl().getMqClientFactory().getMQClientAPIImpl()
            .getTopicRouteInfoFromNameServer(topic, 20_000);
        producer.send(new Message(topic, BODY));
    }

    /** The messages that a new consumer is handed. It gives each one `answer`, and retries once. */
    private static List<MessageExt> consume(RPCHook hook, String group, String topic, boolean overTls,
        ConsumeConcurrentlyStatus answer) throws Exception {
        List<MessageExt> inbox = new CopyOnWriteArrayList<>();
        DefaultMQPushConsumer consumer = aimed(new DefaultMQPushConsumer(group, hook), overTls);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setMaxReconsumeTimes(1);
        consumer.setPollNameServerInterval(1000);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            inbox.addAll(messages);
            context.setDelayLevelWhenNextConsume(1);
            return answer;
        });
        consumer.start();
        return inbox;
    }

    private static void expectOne(RPCHook hook, String group, String topic, boolean overTls) throws Exception {
        List<MessageExt> inbox = consume(hook, group, topic, overTls, ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
        Check.eventually(() -> Check.equal(BODY, inbox.get(0).getBody()));
    }

    private static void roundTrip(String topic, boolean overTls) throws Exception {
        producer(SHOP, overTls).send(new Message(topic, BODY));
        expectOne(SHOP, topic, topic, overTls);
    }

    private static void retries() throws Exception {
        RPCHook reader = hook("reader", "of-reader");
        producer(SHOP, false).send(new Message("shop-retries", BODY));
        List<MessageExt> inbox =
            consume(reader, "reader", "shop-retries", false, ConsumeConcurrentlyStatus.RECONSUME_LATER);
        Check.eventually(() -> Check.equal(2, inbox.size()));
        expectOne(hook("admin", "of-admin"), "undertaker", "%DLQ%reader", false);
    }

    private static void checkBack() throws Exception {
        TransactionMQProducer producer = aimed(new TransactionMQProducer("hesitant", SHOP), false);
        producer.setSendMsgTimeout(20_000);
        producer.setHeartbeatBrokerInterval(500);
        producer.setTransactionListener(new TransactionListener() {
            @Override
            public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
                return LocalTransactionState.UNKNOW;
            }

            @Override
            public LocalTransactionState checkLocalTransaction(MessageExt message) {
                return LocalTransactionState.COMMIT_MESSAGE;
            }
        });
        producer.start();
        producer.sendMessageInTransaction(new Message("shop-halves", BODY), null);
        expectOne(SHOP, "shop-halves", "shop-halves", false);
    }

    private static ClientConfiguration configuration(String secret) {
        ClientConfigurationBuilder builder = ClientConfiguration.newBuilder()
            .setEndpoints(System.getenv("GRPC_ADDR")).setRequestTimeout(Duration.ofSeconds(20));
        if (secret != null) {
            builder.setCredentialProvider(new StaticSessionCredentialsProvider("shop", secret));
        }
        return builder.build();
    }

    private static void sendGrpc(String secret, String topic) throws Exception {
        GRPC.newProducerBuilder().setClientConfiguration(configuration(secret)).setTopics(topic).build()
            .send(GRPC.newMessageBuilder().setTopic(topic).setBody(BODY).build());
    }

    private static void grpcRoundTrip() throws Exception {
        String name = "shop-java-grpc";
        SimpleConsumer consumer = GRPC.newSimpleConsumerBuilder().setClientConfiguration(configuration("of-shop"))
            .setConsumerGroup(name).setAwaitDuration(Duration.ofSeconds(5))
            .setSubscriptionExpressions(Map.of(name, FilterExpression.SUB_ALL)).build();
        sendGrpc("of-shop", name);
        MessageView message = Check.eventuallyGet(() -> consumer.receive(1, Duration.ofMinutes(2)).get(0));
        Check.equal("两杯咖啡", StandardCharsets.UTF_8.decode(message.getBody()).toString());
        consumer.ack(message);
    }
}
