package cluster;

import harness.Check;
import harness.Suite;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.protocol.route.BrokerData;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** Java clients on one broker of each kind. The arguments are a label, and the kinds of name server to ask. */
public final class Main {
    private static final int TIMEOUT = 30_000;
    private static final int MESSAGES = 80;
    private static final Map<String, String> BROKERS =
        Map.of("ours", variable("BROKER_ADDR"), "apache", variable("APACHE_BROKER_ADDR"));

    private final String nameServer;
    private final String name;
    private final DefaultMQAdminExt admin;

    private Main(String kind, String nameServer) throws Exception {
        this.nameServer = nameServer;
        name = kind + "-" + ProcessHandle.current().pid();
        admin = configured(new DefaultMQAdminExt(name, TIMEOUT));
        admin.start();
    }

    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite(arguments[0]);
        for (String kind : List.of(arguments).subList(1, arguments.length)) {
            Main client = new Main(kind, variable(kind.equals("ours") ? "OUR_NAMESRV_ADDR" : "NAMESRV_ADDR"));
            suite.test("the name server (" + kind + ") knows both brokers", client::knowsBothBrokers);
            suite.test("its clients (" + kind + ") spread over both brokers", client::spreadsLoad);
            try (OutputStream file = Files.newOutputStream(Path.of("apache.properties"))) {
                client.admin.getBrokerConfig(BROKERS.get("apache")).store(file, null);
            }
        }
        suite.run(1);
    }

    private void knowsBothBrokers() throws Exception {
        Check.eventually(() -> Check.equal(BROKERS, masters("DefaultCluster")));
        Check.equal(BROKERS.keySet(), admin.examineBrokerClusterInfo().getClusterAddrTable().get("DefaultCluster"));
    }

    private void spreadsLoad() throws Exception {
        for (String broker : BROKERS.values()) {
            admin.createAndUpdateTopicConfig(broker, new TopicConfig(name, 2, 2));
        }
        Check.eventually(() -> Check.equal(BROKERS, masters(name)));

        DefaultMQProducer producer = configured(new DefaultMQProducer(name));
        producer.setSendMsgTimeout(TIMEOUT);
        producer.start();
        List<String> sent = new ArrayList<>();
        Map<String, Integer> shares = new TreeMap<>();
        for (int number = 0; number < MESSAGES; number++) {
            byte[] body = String.valueOf(number).getBytes(StandardCharsets.UTF_8);
            String broker = producer.send(new Message(name, body)).getMessageQueue().getBrokerName();
            shares.merge(broker, 1, Integer::sum);
            sent.add(number + " on " + broker);
        }
        Check.equal(Map.of("ours", MESSAGES / 2, "apache", MESSAGES / 2), shares);

        DefaultLitePullConsumer consumer = configured(new DefaultLitePullConsumer(name));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(name, "*");
        consumer.start();
        List<String> received = new ArrayList<>();
        Check.eventually(() -> {
            consumer.poll(100).forEach(message ->
                received.add(new String(message.getBody(), StandardCharsets.UTF_8) + " on " + message.getBrokerName()));
            Check.sameItems(sent, received);
        });
    }

    /** The address of each broker in the topic's route. */
    private Map<String, String> masters(String topic) throws Exception {
        Map<String, String> masters = new TreeMap<>();
        for (BrokerData broker : admin.examineTopicRouteInfo(topic).getBrokerDatas()) {
            masters.put(broker.getBrokerName(), broker.getBrokerAddrs().get(0L));
        }
        return masters;
    }

    private <T extends ClientConfig> T configured(T client) {
        client.setNamesrvAddr(nameServer);
        client.setInstanceName(name);
        return client;
    }

    private static String variable(String name) {
        return Objects.requireNonNull(System.getenv(name), name);
    }
}
