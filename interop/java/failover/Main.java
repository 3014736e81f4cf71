package failover;

import static failover.Cluster.BROKER_NAME;

import harness.Check;
import harness.Suite;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo.ReplicasInfo;

/** The cases, one after another on one cluster. Times are printed, and not judged. */
public final class Main {
    private static final int ROUNDS = Integer.parseInt(System.getenv().getOrDefault("FAILOVER_ROUNDS", "50"));
    private static final int ROUNDS_PER_CASE = 10;

    private record Harm(String name, Action inflict, Action undo) { }

    private interface Action {
        void on(Server server) throws Exception;
    }

    private static final List<Harm> HARMS = List.of(
        new Harm("killed", Server::kill, Server::start),
        new Harm("cut off", server -> Network.cut(server.machine), server -> Network.mend(server.machine)),
        new Harm("frozen", server -> server.signal("STOP"), server -> server.signal("CONT")));

    private final Cluster cluster = new Cluster(null);
    private final Admin admin = cluster.admin;
    private final Traffic traffic;
    private final Map<String, List<Long>> takeovers = new TreeMap<>();

    private Main() throws Exception {
        List<String> proxy =
            List.of(System.getenv("PROXY"), "--namesrvAddr", Cluster.NAMESRV, "--grpcListenAddr", Traffic.ENDPOINT);
        new Server("proxy", proxy, List.of()).start();
        traffic = new Traffic();
    }

    /** Runs the cases. */
    public static void main(String[] arguments) throws Exception {
        Main main = new Main();
        Suite suite = new Suite("failover");
        suite.test("mqadmin shows the group", main::status);
        suite.test("electMaster fails no send of the default client", main::handover);
        suite.test("/drainz on the master fails no send of the default client", main::drain);
        suite.test("each client finds the master that follows a lost one", main::discovery);
        for (int first = 0; first < ROUNDS; first += ROUNDS_PER_CASE) {
            int from = first;
            int to = Math.min(ROUNDS, first + ROUNDS_PER_CASE);
            suite.test("rounds " + (from + 1) + " to " + to + " of killing, cutting off and freezing",
                () -> main.rounds(from, to));
        }
        suite.test("nothing acknowledged is lost", main::audit);
        suite.test("a controller is replaced by a new one", main::replaceController);
        suite.run(1);
    }

    private void status() throws Exception {
        ReplicasInfo group = cluster.group();
        String controller = cluster.controllers.get(0).address;
        Check.contains(admin.run("getSyncStateSet -a %s -b %s", controller, BROKER_NAME),
            "#MasterAddr " + group.getMasterAddress(), "#MasterEpoch " + group.getMasterEpoch(), "#SyncStateSetNums 3");
        Check.contains(admin.run("getControllerMetaData -a %s", controller), cluster.leader().address, "n3-");
        Check.contains(admin.run("haStatus -b %s", group.getMasterAddress()), "#SlaveNum 2", "#InSyncSlaveNum 2");
        Check.contains(admin.run("getBrokerEpoch -b %s", BROKER_NAME),
            "#brokerId 0", "epoch=" + group.getMasterEpoch());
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
        withoutFailedSends(() -> {
            cluster.elect(cluster.anyReplica());
            // Past the end of the forwarding, by when the client must have asked for routes.
            Thread.sleep(37_000);
        });
    }

    private void drain() throws Exception {
        cluster.awaitWhole();
        Server old = cluster.master();
        withoutFailedSends(() -> {
            HttpRequest drain = HttpRequest.newBuilder(URI.create("http://" + old.at(8080) + "/drainz"))
                .POST(HttpRequest.BodyPublishers.noBody()).version(HttpClient.Version.HTTP_1_1).build();
            Check.equal(200, HttpClient.newHttpClient().send(drain, BodyHandlers.discarding()).statusCode());
            Check.equal(0, old.awaitExit());
        });
        old.start();
    }

    private void discovery() throws Exception {
        Map<String, Traffic.Loop> others = traffic.startOtherLanguages();
        Map<String, Traffic.Loop> clients = new TreeMap<>(others);
        clients.putAll(Map.of("Java remoting", traffic.plain, "Java remoting with routes every 200 ms", traffic.eager,
            "Java gRPC", traffic.grpc));
        for (Harm harm : HARMS.subList(0, 2)) {
            cluster.awaitWhole();
            for (Traffic.Loop client : clients.values()) {
                client.awaitSuccessSince(System.nanoTime());
            }
            Server old = cluster.master();
            harm.inflict.on(old);
            long lost = System.nanoTime();
            Map<String, Long> found = new TreeMap<>();
            for (var client : clients.entrySet()) {
                found.put(client.getKey(), client.getValue().awaitSuccessSince(lost));
            }
            System.out.println("master " + harm.name + ", ms until each client sends again: " + found);
            harm.undo.on(old);
        }
        for (Traffic.Loop other : others.values()) {
            other.finish();
        }
    }

    private void rounds(int from, int to) throws Exception {
        for (int round = from; round < to; round++) {
            cluster.awaitWhole();
            Harm harm = HARMS.get(round % HARMS.size());
            String target = List.of("master", "both", "master", "leader").get(round / HARMS.size() % 4);
            List<Server> victims = switch (target) {
                case "master" -> List.of(cluster.master());
                case "leader" -> List.of(cluster.leader());
                default -> List.of(cluster.leader(), cluster.master());
            };
            long start = System.nanoTime();
            for (Server victim : victims) {
                harm.inflict.on(victim);
            }
            cluster.awaitAcceptedSend(victims);
            takeovers.computeIfAbsent(target + " " + harm.name, key -> new ArrayList<>())
                .add((System.nanoTime() - start) / 1_000_000);
            Thread.sleep(target.equals("leader") ? 2000 : 300);
            for (Server victim : victims) {
                harm.undo.on(victim);
            }
            traffic.eager.awaitSuccessSince(System.nanoTime());
            traffic.grpc.awaitSuccessSince(System.nanoTime());
        }
    }

    private void audit() throws Exception {
        takeovers.forEach((kind, millis) ->
            System.out.println(kind + ", ms until a send is accepted: " + millis.stream().sorted().toList()));
        System.out.println(traffic.audit() + " messages checked");
    }

    /** Afterwards one more of the first three is killed, so the new one must vote for a failover to happen. */
    private void replaceController() throws Exception {
        cluster.addController(4, Cluster.peers(2), true);
        Network.run(System.getenv("ROCKETMQ") + " controllers " + cluster.leader().address + " --set "
            + Cluster.peers(2));
        cluster.controllers.remove(0).kill();
        cluster.controllers.remove(0).kill();

        cluster.awaitWhole();
        Server master = cluster.master();
        master.kill();
        cluster.awaitAcceptedSend(List.of(master));
    }
}
