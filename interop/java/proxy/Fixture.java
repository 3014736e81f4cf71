package proxy;

import harness.Check;
import harness.Suite;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.MessageListener;
import org.apache.rocketmq.client.apis.consumer.PushConsumer;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;

/** One case's own topic and consumer group, and the gRPC clients that it starts on them. */
final class Fixture {
    static final ClientServiceProvider CLIENTS = ClientServiceProvider.loadService();
    static final String GRPC = System.getenv("GRPC_ADDR");
    static final Duration LEASE = Duration.ofMinutes(2);
    /** How long a receive waits, and so how long a case watches for a message that must not come. */
    static final Duration WAIT = Duration.ofSeconds(5);

    private static final AtomicInteger SERIAL = new AtomicInteger();

    final String topic = uniqueName("topic");
    final String group = uniqueName("group");
    String endpoints = GRPC;
    private final Deque<AutoCloseable> clients = new ConcurrentLinkedDeque<>();
    private Producer producer;

    /** What a case does with its fixture. */
    interface Case {
        void run(Fixture fixture) throws Exception;
    }

    /** A case on a new topic of this message type, with a new group that has the default settings. */
    static Suite.Body onTopic(String messageType, Case body) {
        return withNothing(fixture -> {
            Admin.createTopic(fixture.topic, messageType);
            Admin.createGroup(Admin.group(fixture.group));
            body.run(fixture);
        });
    }

    /** A case whose topic and group do not exist yet. */
    static Suite.Body withNothing(Case body) {
        return () -> {
            Fixture fixture = new Fixture();
            try {
                body.run(fixture);
            } finally {
                // A push consumer takes a whole long poll to close.
                fixture.clients.forEach(client -> Check.inBackground(() -> {
                    client.close();
                    return null;
                }));
            }
        };
    }

    static String uniqueName(String kind) {
        return kind + "-" + ProcessHandle.current().pid() + "-" + SERIAL.incrementAndGet();
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String text(MessageView message) {
        return StandardCharsets.UTF_8.decode(message.getBody()).toString();
    }

    static List<String> texts(List<MessageView> messages) {
        return messages.stream().map(Fixture::text).toList();
    }

    static List<String> numbers(int count) {
        return IntStream.range(0, count).mapToObj(String::valueOf).toList();
    }

    /** Receives until so many messages have come. It acks none. */
    static List<MessageView> receive(SimpleConsumer consumer, int count) throws Exception {
        List<MessageView> received = new ArrayList<>();
        long deadline = System.nanoTime() + Check.PATIENCE.toNanos();
        while (received.size() < count) {
            Check.that(System.nanoTime() < deadline, "expected " + count + " messages but got " + texts(received));
            received.addAll(consumer.receive(16, LEASE));
        }
        return received;
    }

    static MessageView receiveOne(SimpleConsumer consumer) throws Exception {
        List<MessageView> received = receive(consumer, 1);
        Check.that(received.size() == 1, "expected one message but got " + texts(received));
        return received.get(0);
    }

    static void expectNothing(SimpleConsumer consumer) throws ClientException {
        Check.equal(List.of(), texts(consumer.receive(16, LEASE)));
    }

    /** The defaults, TLS among them, except for a time-out that suits a busy machine. */
    ClientConfiguration configuration() {
        return ClientConfiguration.newBuilder().setEndpoints(endpoints)
            .setRequestTimeout(Duration.ofSeconds(20)).build();
    }

    <T extends AutoCloseable> T own(T client) {
        clients.push(client);
        return client;
    }

    synchronized Producer producer() throws ClientException {
        if (producer == null) {
            producer = own(CLIENTS.newProducerBuilder().setClientConfiguration(configuration())
                .setTopics(topic).build());
        }
        return producer;
    }

    MessageBuilder message(String text) {
        return CLIENTS.newMessageBuilder().setTopic(topic).setBody(bytes(text));
    }

    SendReceipt send(MessageBuilder message) throws ClientException {
        return producer().send(message.build());
    }

    SendReceipt send(String text) throws ClientException {
        return send(message(text));
    }

    SimpleConsumer simple() throws ClientException {
        return simple(group, topic, FilterExpression.SUB_ALL, WAIT);
    }

    SimpleConsumer simple(String ofGroup, String ofTopic, FilterExpression filter, Duration wait)
        throws ClientException {
        return own(CLIENTS.newSimpleConsumerBuilder().setClientConfiguration(configuration()).setConsumerGroup(ofGroup)
            .setSubscriptionExpressions(Map.of(ofTopic, filter)).setAwaitDuration(wait).build());
    }

    PushConsumer push(MessageListener listener) throws ClientException {
        return own(CLIENTS.newPushConsumerBuilder().setClientConfiguration(configuration()).setConsumerGroup(group)
            .setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL)).setMessageListener(listener).build());
    }

    /** The group's one dead letter, as another group reads it. */
    MessageView deadLetter() throws Exception {
        String reader = uniqueName("reader");
        Admin.createGroup(Admin.group(reader));
        return receiveOne(Check.eventuallyGet(() -> simple(reader, "%DLQ%" + group, FilterExpression.SUB_ALL, WAIT)));
    }
}
