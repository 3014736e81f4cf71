package failover;

import harness.Check;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.netty.NettyClientConfig;
import org.apache.rocketmq.remoting.netty.NettyRemotingClient;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo.ReplicasInfo;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Three name servers with controllers, three brokers of one name, and a proxy, all at their defaults. */
final class Cluster {
    static final String BROKER_NAME = "broker-a";
    static final String GRPC = System.getenv("GRPC_ADDR");
    private static final int[] PORTS =
        Stream.of(System.getenv("PORTS").split(" ")).mapToInt(Integer::parseInt).toArray();
    static final String NAMESRV = join("127.0.0.1:%2$d", 0);
    static final String PEERS = join("n%d-127.0.0.1:%d", 1);

    final List<Server> controllers = new ArrayList<>();
    final List<Server> brokers = new ArrayList<>();
    private final NettyRemotingClient remoting = new NettyRemotingClient(new NettyClientConfig());

    Cluster() throws Exception {
        for (int node = 0; node < 3; node++) {
            controllers.add(controller(node, PEERS, false));
            controllers.get(node).start();
        }
        for (int node = 0; node < 3; node++) {
            int port = PORTS[node * 3 + 2];
            brokers.add(new Server("b" + node, port, List.of(System.getenv("BROKER")), "brokerName=" + BROKER_NAME,
                "listenPort=" + port, "namesrvAddr=" + NAMESRV, "storePathRootDir=b" + node,
                "enableControllerMode=true", "controllerAddr=" + join("127.0.0.1:%2$d", 1)));
            brokers.get(node).start();
        }
        List<String> proxy = List.of(System.getenv("PROXY"), "--namesrvAddr", NAMESRV, "--grpcListenAddr", GRPC);
        new Server("proxy", 0, proxy).start();
        remoting.start();
        awaitWhole();
    }

    /** The format is given each node's number and one of its ports. */
    private static String join(String format, int port) {
        Stream<String> each = IntStream.range(0, 3).mapToObj(node -> format.formatted(node, PORTS[node * 3 + port]));
        return each.collect(Collectors.joining(";"));
    }

    static String peer(int node) {
        return "n" + node + "-127.0.0.1:" + PORTS[node * 3 + 1];
    }

    static Server controller(int node, String peers, boolean joins) throws Exception {
        return new Server("n" + node, PORTS[node * 3 + 1], List.of(System.getenv("ROCKETMQ"), "namesrv"),
            "listenPort=" + PORTS[node * 3], "enableControllerInNamesrv=true", "controllerDLegerPeers=" + peers,
            "controllerDLegerSelfId=n" + node, "controllerStorePath=n" + node, "controllerJoin=" + joins);
    }

    RemotingCommand call(Server server, RemotingCommand request, long timeoutMillis) throws Exception {
        RemotingCommand reply = remoting.invokeSync(server.address, request, timeoutMillis);
        Check.that(reply.getCode() == 0, server.name + " says " + reply.getRemark());
        return reply;
    }

    private ReplicasInfo askForGroup(Server controller) throws Exception {
        RemotingCommand request =
            RemotingCommand.createRequestCommand(RequestCode.CONTROLLER_GET_SYNC_STATE_DATA, null);
        request.setBody(("[\"" + BROKER_NAME + "\"]").getBytes(StandardCharsets.UTF_8));
        byte[] body = call(controller, request, 1000).getBody();
        return BrokerReplicasInfo.decode(body, BrokerReplicasInfo.class).getReplicasInfoTable().get(BROKER_NAME);
    }

    /** Only the leader answers, so the controllers take turns at being asked. */
    Server leader() throws Exception {
        int[] turn = {0};
        return Check.eventuallyGet(() -> {
            Server controller = controllers.get(turn[0]++ % controllers.size());
            askForGroup(controller);
            return controller;
        });
    }

    ReplicasInfo group() throws Exception {
        return Check.eventuallyGet(() -> askForGroup(leader()));
    }

    Server master() throws Exception {
        String address = group().getMasterAddress();
        return brokers.stream().filter(broker -> broker.address.equals(address)).findAny().orElseThrow();
    }

    void awaitWhole() throws Exception {
        Check.eventually(() -> Check.equal(3L, group().getInSyncReplicas().stream().filter(r -> r.getAlive()).count()));
    }

    /** Runs the real mqadmin, and returns what it printed with each run of blanks as one space. */
    static String mqadmin(String line, Object... values) {
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        PrintStream out = System.out;
        System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
        try {
            MQAdminStartup.main0((line.formatted(values) + " -n " + NAMESRV).split(" "), (RPCHook) null);
        } finally {
            System.setOut(out);
        }
        return printed.toString(StandardCharsets.UTF_8).replaceAll("\\s+", " ");
    }
}
