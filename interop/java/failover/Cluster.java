package failover;

import harness.Check;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo.ReplicasInfo;

/** Three name servers with controllers and three brokers of one name, each on a machine of its own. */
final class Cluster {
    static final String BROKER_NAME = "broker-a";
    static final String TOPIC = "failover";
    static final String NAMESRV = join(1, node -> Network.ip(node) + ":9876");

    final List<Server> controllers = new ArrayList<>();
    final List<Server> brokers = new ArrayList<>();
    final Admin admin;
    private final List<String> common;

    /** Every server gets the common settings, and is otherwise at its defaults. */
    Cluster(RPCHook signer, String... common) throws Exception {
        this.admin = new Admin(NAMESRV, signer);
        this.common = List.of(common);
        for (int node = 1; node <= 3; node++) {
            addController(node, peers(1), false);
        }
        for (int node = 1; node <= 3; node++) {
            List<String> settings = settings("brokerName=" + BROKER_NAME, "namesrvAddr=" + NAMESRV,
                "enableControllerMode=true", "controllerAddr=" + join(1, host -> Network.ip(host) + ":9878"));
            brokers.add(new Server("b" + node, Server.BROKER, settings).on(10 + node, 10911).start());
        }
        awaitWhole();
        admin.succeed("updateTopic -c DefaultCluster -t %s", TOPIC);
    }

    private static String join(int first, IntFunction<String> each) {
        return IntStream.range(first, first + 3).mapToObj(each).collect(Collectors.joining(";"));
    }

    /** Three controllers from this number on. */
    static String peers(int first) {
        return join(first, node -> "n" + node + "-" + Network.ip(node) + ":9878");
    }

    private List<String> settings(String... own) {
        return Stream.of(List.of("bindAddress=0.0.0.0"), common, List.of(own)).flatMap(List::stream).toList();
    }

    void addController(int node, String peers, boolean joins) throws Exception {
        List<String> settings = settings("enableControllerInNamesrv=true", "controllerDLegerPeers=" + peers,
            "controllerDLegerSelfId=n" + node, "controllerJoin=" + joins);
        controllers.add(new Server("n" + node, Server.NAMESRV, settings).on(node, 9878).start());
    }

    /** Only the leader answers, so the controllers take turns at being asked. */
    Server leader() throws Exception {
        int[] turn = {0};
        return Check.eventuallyGet(() -> {
            Server controller = controllers.get(turn[0]++ % controllers.size());
            admin.group(controller.address, BROKER_NAME);
            return controller;
        });
    }

    ReplicasInfo group() throws Exception {
        return Check.eventuallyGet(() -> admin.group(leader().address, BROKER_NAME));
    }

    Server master() throws Exception {
        String address = group().getMasterAddress();
        return brokers.stream().filter(broker -> broker.address.equals(address)).findAny().orElseThrow();
    }

    void awaitWhole() throws Exception {
        Check.eventually(() -> {
            ReplicasInfo group = group();
            Check.equal(3L, group.getInSyncReplicas().stream().filter(replica -> replica.getAlive()).count());
            Check.contains(admin.run("haStatus -b %s", group.getMasterAddress()), "#InSyncSlaveNum 2");
        });
    }

    void elect(Server broker) throws Exception {
        ReplicasInfo group = group();
        long id = group.getInSyncReplicas().stream().filter(it -> it.getBrokerAddress().equals(broker.address))
            .findAny().orElseThrow().getBrokerId();
        String command = "electMaster -a %s -b %d --brokerName %s -c DefaultCluster";
        Check.contains(admin.run(command, leader().address, id, BROKER_NAME),
            "#MasterEpoch " + (group.getMasterEpoch() + 1));
        Check.equal(broker.name, master().name);
    }

    Server anyReplica() throws Exception {
        return brokers.get((brokers.indexOf(master()) + 1) % brokers.size());
    }

    /** Waits until a broker that is not among the victims accepts a send. No attempt waits for another. */
    void awaitAcceptedSend(List<Server> victims) throws Exception {
        CountDownLatch accepted = new CountDownLatch(1);
        long deadline = System.nanoTime() + Check.PATIENCE.toNanos();
        do {
            Check.that(System.nanoTime() < deadline, "no broker took over");
            brokers.stream().filter(broker -> !victims.contains(broker)).forEach(broker ->
                admin.send(broker.address, TOPIC).thenAccept(reply -> {
                    if (reply.getCode() == 0) {
                        accepted.countDown();
                    }
                }));
        } while (!accepted.await(10, TimeUnit.MILLISECONDS));
    }
}
