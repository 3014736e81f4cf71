package failover;

import static failover.Cluster.BROKER_NAME;
import static failover.Cluster.mqadmin;

import harness.Check;
import harness.Suite;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.FutureTask;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo.ReplicasInfo;
import org.apache.rocketmq.remoting.protocol.header.SendMessageRequestHeader;

/** The cases, one after another on one cluster. Times are printed, and not judged. */
public final class Main {
    private static final int ROUNDS = Integer.parseInt(System.getenv().getOrDefault("FAILOVER_ROUNDS", "50"));

    private final Cluster cluster = new Cluster();
    private final Traffic traffic;

    private Main() throws Exception {
        Check.eventually(() ->
            Check.contains(mqadmin("updateTopic -c DefaultCluster -t %s", Traffic.TOPIC), "success"));
        traffic = new Traffic();
    }

    /** Runs the cases. */
    public static void main(String[] arguments) throws Exception {
        Main main = new Main();
        Suite suite = new Suite("failover");
        suite.test("mqadmin shows the group", main::status);
        suite.test("electMaster fails no send of the default client", main::handover);
        suite.test("SIGTERM to the master fails no send of the default client", main::drain);
        suite.test("each client finds the master that follows a killed one", main::discovery);
        suite.test(ROUNDS + " rounds of killing and freezing", main::rounds);
        suite.test("nothing acknowledged is lost",
            () -> System.out.println(main.traffic.audit() + " messages checked"));
        suite.test("a controller is replaced by a new one", main::replaceController);
        suite.run(1);
    }

    private void status() throws Exception {
        ReplicasInfo group = cluster.group();
        String controller = cluster.controllers.get(0).address;
        Check.contains(mqadmin("getSyncStateSet -a %s -b %s", controller, BROKER_NAME),
            "#MasterAddr " + group.getMasterAddress(), "#MasterEpoch " + group.getMasterEpoch(), "#SyncStateSetNums 3");
        Check.contains(mqadmin("getControllerMetaData -a %s", controller), cluster.leader().address, Cluster.peer(2));
        Check.contains(mqadmin("haStatus -b %s", group.getMasterAddress()), "#SlaveNum 2", "#InSyncSlaveNum 2");
        Check.contains(mqadmin("getBrokerEpoch -b %s", BROKER_NAME), "#brokerId 0", "epoch=" + group.getMasterEpoch());
    }

    private void withoutFailedSends(Suite.Body change) throws Exception {
        traffic.plain.awaitSuccessSince(System.nanoTime());
        long failures = traffic.plain.failures.get();
        Server old = cluster.master();
        change.run();
        traffic.plain.awaitSuccessSince(System.nanoTime());
        Check.that(cluster.master() != old, "the master has not changed");
        Check.that(traffic.plain.failures.get() == failures, "a send failed: " + traffic.plain.lastFailure);
    }

    private void handover() throws Exception {
        ReplicasInfo group = cluster.group();
        long successor = group.getMasterBrokerId() % 3 + 1;
        withoutFailedSends(() -> {
            String command = "electMaster -a %s -b %d --brokerName %s -c DefaultCluster";
            Check.contains(mqadmin(command, cluster.leader().address, successor, BROKER_NAME),
                "#MasterEpoch " + (group.getMasterEpoch() + 1));
            // Past the end of the forwarding, by when the client must have asked for routes.
            Thread.sleep(37_000);
        });
        Check.equal(successor, cluster.group().getMasterBrokerId());
    }

    private void drain() throws Exception {
        cluster.awaitWhole();
        Server old = cluster.master();
        withoutFailedSends(() -> {
            old.signal("TERM");
            Check.equal(0, old.awaitExit());
        });
        old.start();
    }

    private void discovery() throws Exception {
        cluster.awaitWhole();
        Server old = cluster.master();
        old.kill();
        long killed = System.nanoTime();
        FutureTask<Long> grpc = Check.inBackground(() -> traffic.grpc.awaitSuccessSince(killed));
        FutureTask<Long> eager = Check.inBackground(() -> traffic.eager.awaitSuccessSince(killed));
        long plain = traffic.plain.awaitSuccessSince(killed);
        System.out.printf("found the new master: gRPC after %d ms, remoting after %d ms, or %d ms if it asks for "
            + "routes every 200 ms%n", grpc.get(), plain, eager.get());
        old.start();
    }

    private void rounds() throws Exception {
        Map<String, List<Long>> takeovers = new TreeMap<>();
        for (int round = 0; round < ROUNDS; round++) {
            cluster.awaitWhole();
            Server master = cluster.master();
            boolean freezes = round % 2 == 1;
            int target = round / 2 % 4;
            List<Server> victims = target < 2 ? List.of(master)
                : target == 2 ? List.of(cluster.leader()) : List.of(cluster.leader(), master);
            long start = System.nanoTime();
            for (Server victim : victims) {
                if (freezes) {
                    victim.signal("STOP");
                } else {
                    victim.kill();
                }
            }
            awaitAcceptedSend(victims);
            String kind = (target < 2 ? "master" : target == 2 ? "leader" : "both") + (freezes ? " frozen" : " killed");
            takeovers.computeIfAbsent(kind, key -> new ArrayList<>()).add((System.nanoTime() - start) / 1_000_000);
            Thread.sleep(target == 2 ? 1500 : 300);
            for (Server victim : victims) {
                if (freezes) {
                    victim.signal("CONT");
                } else {
                    victim.start();
                }
            }
            traffic.eager.awaitSuccessSince(System.nanoTime());
            traffic.grpc.awaitSuccessSince(System.nanoTime());
        }
        takeovers.forEach((kind, millis) ->
            System.out.println(kind + ", ms until a send is accepted: " + millis.stream().sorted().toList()));
    }

    /** Asks the brokers themselves, so that no client's cache of routes is in the time. */
    private void awaitAcceptedSend(List<Server> victims) throws Exception {
        List<Server> survivors = cluster.brokers.stream().filter(broker -> !victims.contains(broker)).toList();
        long deadline = System.nanoTime() + Check.PATIENCE.toNanos();
        for (int turn = 0; System.nanoTime() < deadline; turn++) {
            SendMessageRequestHeader header = new SendMessageRequestHeader();
            header.setTopic(Traffic.TOPIC);
            header.setQueueId(0);
            RemotingCommand request = RemotingCommand.createRequestCommand(RequestCode.SEND_MESSAGE, header);
            request.setBody(new byte[] {'?'});
            try {
                cluster.call(survivors.get(turn % survivors.size()), request, 100);
                return;
            } catch (Exception | AssertionError refused) {
                Thread.sleep(3);
            }
        }
        Check.that(false, "no broker took over");
    }

    /** Afterwards one more of the first three is killed, so the new one must vote for a failover to happen. */
    private void replaceController() throws Exception {
        String peers = String.join(";", Cluster.peer(1), Cluster.peer(2), Cluster.peer(3));
        Server added = Cluster.controller(3, peers, true);
        added.start();
        Process change = new ProcessBuilder(System.getenv("ROCKETMQ"), "controllers", cluster.leader().address,
            "--set", peers).inheritIO().start();
        Check.equal(0, change.waitFor());
        cluster.controllers.add(added);
        cluster.controllers.remove(0).kill();
        cluster.controllers.remove(0).kill();

        cluster.awaitWhole();
        Server master = cluster.master();
        master.kill();
        awaitAcceptedSend(List.of(master));
    }
}
