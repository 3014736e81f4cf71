package failover;

import static failover.Cluster.TOPIC;

import harness.Check;
import harness.Suite;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Apache's clients at work without a break, and what they have been promised. */
final class Traffic {
    static final String ENDPOINT = System.getenv("GRPC_ADDR");
    private static final ClientServiceProvider CLIENTS = ClientServiceProvider.loadService();
    private static final ClientConfiguration GRPC = ClientConfiguration.newBuilder().setEndpoints(ENDPOINT).build();

    /** Remoting at its defaults, which asks for routes every 30 s; remoting that asks often; and gRPC. */
    final Loop plain;
    final Loop eager;
    final Loop grpc;
    private final Loop receiver;
    private final AtomicLong serial = new AtomicLong();
    /** The queue and offset of each acknowledged body, or nothing where the protocol does not say. */
    private final Map<String, String> acknowledged = new ConcurrentHashMap<>();
    private final Set<String> received = ConcurrentHashMap.newKeySet();

    /** One step, repeated in a thread of its own. */
    static final class Loop extends Thread {
        final AtomicLong failures = new AtomicLong();
        volatile Exception lastFailure;
        private final Suite.Body step;
        /** When each step that succeeded ended, by when it began. */
        private final ConcurrentSkipListMap<Long, Long> successes = new ConcurrentSkipListMap<>();
        private volatile boolean stopped;

        Loop(Suite.Body step) {
            this.step = step;
            setDaemon(true);
        }

        @Override
        public void run() {
            while (!stopped) {
                long start = System.nanoTime();
                try {
                    step.run();
                    successes.put(start, System.nanoTime());
                } catch (Exception failure) {
                    lastFailure = failure;
                    failures.incrementAndGet();
                }
                LockSupport.parkNanos(10_000_000);
            }
        }

        /** Waits for a step that began after this moment to succeed, and returns the milliseconds until it did. */
        long awaitSuccessSince(long moment) throws Exception {
            Check.eventually(() -> Check.that(successes.higherKey(moment) != null, "still failing: " + lastFailure));
            return (successes.higherEntry(moment).getValue() - moment) / 1_000_000;
        }

        void finish() throws InterruptedException {
            stopped = true;
            join();
        }
    }

    Traffic() throws Exception {
        plain = remoting("plain", new DefaultMQProducer("plain").getPollNameServerInterval());
        eager = remoting("eager", 200);
        Producer producer = CLIENTS.newProducerBuilder().setClientConfiguration(GRPC).setTopics(TOPIC).build();
        grpc = new Loop(() -> {
            String body = "grpc-" + serial.incrementAndGet();
            producer.send(CLIENTS.newMessageBuilder().setTopic(TOPIC).setBody(bytes(body)).build());
            acknowledged.put(body, "");
        });
        SimpleConsumer consumer = CLIENTS.newSimpleConsumerBuilder().setClientConfiguration(GRPC)
            .setConsumerGroup("poppers").setAwaitDuration(Duration.ofSeconds(5))
            .setSubscriptionExpressions(Map.of(TOPIC, FilterExpression.SUB_ALL)).build();
        receiver = new Loop(() -> {
            for (MessageView message : consumer.receive(32, Duration.ofSeconds(10))) {
                received.add(StandardCharsets.UTF_8.decode(message.getBody()).toString());
                consumer.ackAsync(message);
            }
        });
        for (Loop loop : new Loop[] {plain, eager, grpc, receiver}) {
            loop.start();
        }
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    private Loop remoting(String name, int routeMillis) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer(name);
        producer.setNamesrvAddr(Cluster.NAMESRV);
        producer.setPollNameServerInterval(routeMillis);
        producer.start();
        return new Loop(() -> {
            String body = name + "-" + serial.incrementAndGet();
            SendResult sent = producer.send(new Message(TOPIC, bytes(body)));
            if (sent.getSendStatus() == SendStatus.SEND_OK) {
                acknowledged.put(body, sent.getMessageQueue().getQueueId() + "@" + sent.getQueueOffset());
            }
        });
    }

    /** Apache's clients in other languages, each at its defaults. */
    Map<String, Loop> startOtherLanguages() throws Exception {
        Map<String, Loop> loops = new HashMap<>();
        for (String language : List.of("Go", "Python", "Node", "Rust")) {
            loops.put(language, sender(language));
        }
        loops.values().forEach(Loop::start);
        return loops;
    }

    /** A program that sends each line of its input, and answers "sent" or "failed" with the reason. */
    private Loop sender(String language) throws Exception {
        ProcessBuilder builder = new ProcessBuilder(System.getenv("SENDER_" + language).split("\n"));
        builder.environment().put("NAMESRV_ADDR", Cluster.NAMESRV);
        Process process = Server.launch(builder.redirectError(new File(language + ".log")));
        PrintStream bodies = new PrintStream(process.getOutputStream(), true, StandardCharsets.UTF_8);
        BufferedReader answers = process.inputReader();
        return new Loop(() -> {
            String body = language + "-" + serial.incrementAndGet();
            bodies.println(body);
            String answer = answers.lines().filter(line -> line.matches("sent|failed.*")).findFirst().orElseThrow();
            if (!answer.equals("sent")) {
                throw new IOException(answer);
            }
            acknowledged.put(body, "");
            Thread.sleep(40);
        });
    }

    /** Stops sending. Each acknowledged message must be where its producer was told, and get popped. */
    int audit() throws Exception {
        for (Loop loop : new Loop[] {plain, eager, grpc}) {
            loop.finish();
        }
        DefaultLitePullConsumer reader = new DefaultLitePullConsumer("auditors");
        reader.setNamesrvAddr(Cluster.NAMESRV);
        reader.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        reader.setPullBatchSize(1000);
        reader.subscribe(TOPIC, "*");
        reader.start();
        Map<String, String> unread = new HashMap<>(acknowledged);
        Check.eventually(() -> {
            for (var batch = reader.poll(500); !batch.isEmpty(); batch = reader.poll(500)) {
                for (MessageExt message : batch) {
                    String body = new String(message.getBody(), StandardCharsets.UTF_8);
                    unread.remove(body, "");
                    unread.remove(body, message.getQueueId() + "@" + message.getQueueOffset());
                }
            }
            Check.equal(Map.of(), unread);
        });
        Check.eventually(() -> {
            Set<String> missed = new HashSet<>(acknowledged.keySet());
            missed.removeAll(received);
            Check.equal(0, missed.size());
        });
        return acknowledged.size();
    }
}
