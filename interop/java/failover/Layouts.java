package failover;

import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;

/** Clusters that are laid out as Apache's samples are, by the same keys. */
public final class Layouts {
    private static final List<String> RETENTION = List.of("deleteWhen=04", "fileReservedTime=48");

    private final String label;
    private final String nameServer;
    private final Admin admin;
    private final List<Server> servers = new ArrayList<>();

    private interface Layout {
        void check(Layouts layout) throws Exception;
    }

    private Layouts(String label, String nameServer) {
        this.label = label;
        this.nameServer = nameServer;
        this.admin = new Admin(nameServer, null);
    }

    /** Runs the cases. */
    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite("layout");
        add(suite, "2m-2s-async", Network.ip(254), it -> it.twoPairs("ASYNC_MASTER", 10));
        add(suite, "2m-2s-sync", Network.ip(254), it -> it.twoPairs("SYNC_MASTER", 20));
        add(suite, "quick-start", "127.0.0.1", it -> it.controlled(1, true));
        add(suite, "cluster-3n-namesrv-plugin", "127.0.0.1", it -> it.controlled(3, true));
        add(suite, "cluster-3n-independent", "127.0.0.1", it -> it.controlled(3, false));
        suite.run(1);
    }

    private static void add(Suite suite, String label, String host, Layout check) {
        suite.test(label, () -> {
            Layouts layout = new Layouts(label, host + ":9876");
            try {
                check.check(layout);
            } finally {
                layout.servers.forEach(Server::kill);
            }
        });
    }

    private Server server(List<String> command, List<String> settings, String... more) throws Exception {
        List<String> all = Stream.concat(settings.stream(), Stream.of(more)).toList();
        return new Server(label + "/" + servers.size(), command, all);
    }

    private Server start(Server server) throws Exception {
        servers.add(server.start());
        return server;
    }

    private void sendTo(String broker) throws Exception {
        Check.eventually(() -> Check.equal(0, admin.send(broker, label).get().getCode()));
    }

    /** Two masters with a replica each, on four machines. With the masters gone, a consumer still gets everything. */
    private void twoPairs(String role, int firstHost) throws Exception {
        start(server(Server.NAMESRV, List.of("bindAddress=0.0.0.0")));
        List<Server> brokers = new ArrayList<>();
        for (int node = 0; node < 4; node++) {
            Server broker = server(Server.BROKER, RETENTION, "brokerClusterName=DefaultCluster",
                "brokerName=broker-" + "ab".charAt(node % 2), "brokerId=" + node / 2, "flushDiskType=ASYNC_FLUSH",
                "brokerRole=" + (node < 2 ? role : "SLAVE"),
                // What the samples leave to the command line, and to Java's choice of an interface.
                "namesrvAddr=" + nameServer, "brokerIP1=" + Network.ip(firstHost + node));
            brokers.add(start(broker.on(firstHost + node, 10911)));
        }
        admin.succeed("updateTopic -c DefaultCluster -t %s", label);
        admin.succeed("updateSubGroup -c DefaultCluster -g %s", label);
        for (Server master : brokers.subList(0, 2)) {
            Check.eventually(() -> Check.contains(admin.run("haStatus -b %s", master.address), "#InSyncSlaveNum 1"));
            sendTo(master.address);
            // Time for an asynchronous copy, and for the news that it is confirmed.
            Thread.sleep(1000);
            master.kill();
        }

        Set<String> sources = ConcurrentHashMap.newKeySet();
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(label);
        consumer.setNamesrvAddr(nameServer);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(label, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            sources.add(context.getMessageQueue().getBrokerName());
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        Check.eventually(() -> Check.equal(Set.of("broker-a", "broker-b"), sources));
        consumer.shutdown();
    }

    /** Controllers and two brokers on one machine. When the master dies, the other takes over. */
    private void controlled(int controllers, boolean inNameServers) throws Exception {
        List<String> peers = List.of("n0-127.0.0.1:9878", "n1-127.0.0.1:9868", "n2-127.0.0.1:9858");
        List<String> group = List.of("controllerDLegerGroup = group1",
            "controllerDLegerPeers = " + String.join(";", peers.subList(0, controllers)));
        List<String> alone = Stream.concat(Server.NAMESRV.stream(), Stream.of("--controller-only")).toList();
        if (!inNameServers) {
            start(server(Server.NAMESRV, List.of()));
        }
        for (int node = 0; node < controllers; node++) {
            String id = "controllerDLegerSelfId = n" + node;
            start(!inNameServers ? server(alone, group, id) : server(Server.NAMESRV, group, id,
                "<!--", "  a licence", "-->", "enableControllerInNamesrv = true",
                "listenPort = " + (9876 + 10 * node)));
        }
        List<Server> brokers = new ArrayList<>();
        for (int port : List.of(30911, 30921)) {
            brokers.add(start(server(Server.BROKER, RETENTION, "brokerName = broker-a", "brokerId = -1",
                "brokerRole = SLAVE", "enableControllerMode = true", "controllerAddr = 127.0.0.1:9878",
                "namesrvAddr = " + nameServer, "allAckInSyncStateSet=true", "listenPort=" + port,
                "storePathRootDir=store", "storePathCommitLog=store/commitlog")));
            admin.succeed("updateTopic -c DefaultCluster -t %s", label);
        }
        Check.eventually(() ->
            Check.contains(admin.run("getSyncStateSet -a 127.0.0.1:9878 -b broker-a"), "#SyncStateSetNums 2"));
        sendTo("127.0.0.1:30911");
        brokers.get(0).kill();
        sendTo("127.0.0.1:30921");
    }
}
