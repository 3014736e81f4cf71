package failover;

import static failover.Cluster.TOPIC;

import harness.Check;
import harness.Suite;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.List;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.ResponseCode;

/** A cluster whose every port wants TLS and a signature. */
public final class Secured {
    /** Our own requests: those of brokers and controllers to a controller, and of a replica to its master. */
    private static final List<Integer> TO_CONTROLLER = List.of(7001, 7003, 7004, RequestCode.CONTROLLER_ELECT_MASTER);
    private static final List<Integer> TO_MASTER = List.of(7011, 7012, 7013);
    private static final int HA_PORT = 10912;
    private static final String WORK = System.getenv("WORK");

    private final Cluster cluster = new Cluster(signer("admin"),
        "authenticationEnabled=true", "authorizationEnabled=true",
        "initAuthenticationUser={\"username\":\"admin\",\"password\":\"of-admin\"}",
        "innerClientAuthenticationCredentials={\"accessKey\":\"inner\",\"secretKey\":\"of-inner\"}",
        "tls.server.mode=enforcing", "tls.server.keyPath=" + WORK + "/key.pem",
        "tls.server.certPath=" + WORK + "/cert.pem", "tls.client.trustCertPath=" + WORK + "/cert.pem");

    private Secured() throws Exception { }

    /** Runs the cases. */
    public static void main(String[] arguments) throws Exception {
        Secured secured = new Secured();
        Suite suite = new Suite("failover, secured");
        suite.test("the controller and the HA port refuse plain text, strangers and ordinary users", secured::ports);
        suite.test("a user revoked just before the master dies stays revoked", secured::revokedBeforeKill);
        suite.test("a broker that missed a revocation honours it as the master", secured::revokedWhileAway);
        suite.run(1);
    }

    private static RPCHook signer(String user) {
        return new AclClientRPCHook(new SessionCredentials(user, "of-" + user));
    }

    /** A new user who has sent a message. */
    private Admin hire(String name) throws Exception {
        Server master = cluster.master();
        cluster.admin.succeed("createUser -b %s -u %s -p of-%2$s", master.address, name);
        cluster.admin.succeed("createAcl -b %s -s User:%s -r Topic:%s -a Pub -d Allow", master.address, name, TOPIC);
        Admin user = new Admin(Cluster.NAMESRV, signer(name));
        expect(ResponseCode.SUCCESS, user);
        return user;
    }

    private void expect(int code, Admin user) throws Exception {
        Check.equal(code, user.send(cluster.master().address, TOPIC).get().getCode());
    }

    private void ports() throws Exception {
        Server master = cluster.master();
        Server leader = cluster.leader();
        for (Admin caller : List.of(new Admin(Cluster.NAMESRV, null), hire("clerk"))) {
            expectRefusals(caller, leader.address, TO_CONTROLLER);
            expectRefusals(caller, master.at(HA_PORT), TO_MASTER);
        }
        Check.that(!answersPlainText(leader.address), "the controller answered");
        Check.that(!answersPlainText(master.at(HA_PORT)), "the HA port answered");
    }

    private static void expectRefusals(Admin caller, String address, List<Integer> codes) throws Exception {
        for (int code : codes) {
            RemotingCommand reply = Check.eventuallyGet(() -> caller.call(address, code, "{}"));
            Check.that(reply.getCode() == ResponseCode.NO_PERMISSION, code + " got " + reply);
        }
    }

    private static boolean answersPlainText(String address) throws IOException {
        String[] parts = address.split(":");
        try (Socket socket = new Socket()) {
            socket.connect(new InetSocketAddress(parts[0], Integer.parseInt(parts[1])));
            ByteBuffer frame = RemotingCommand.createRequestCommand(TO_MASTER.get(0), null).encode();
            socket.getOutputStream().write(frame.array(), 0, frame.limit());
            try {
                // A frame starts with the high byte of its length, and a TLS alert does not.
                return socket.getInputStream().read() == 0;
            } catch (IOException reset) {
                return false;
            }
        }
    }

    private void revokedBeforeKill() throws Exception {
        Admin kept = hire("kept");
        List<Admin> revoked = List.of(hire("deleted"), hire("disabled"), hire("demoted"));
        Server master = cluster.master();
        cluster.admin.succeed("updateUser -b %s -u disabled -s disable", master.address);
        cluster.admin.succeed("deleteAcl -b %s -s User:demoted", master.address);
        cluster.admin.succeed("deleteUser -b %s -u deleted", master.address);
        master.kill();
        cluster.awaitAcceptedSend(List.of(master));
        expect(ResponseCode.SUCCESS, kept);
        for (Admin user : revoked) {
            expect(ResponseCode.NO_PERMISSION, user);
        }
        master.start();
    }

    private void revokedWhileAway() throws Exception {
        cluster.awaitWhole();
        Admin revoked = hire("leaver");
        Server away = cluster.anyReplica();
        away.kill();
        Admin added = hire("joiner");
        cluster.admin.succeed("deleteUser -b %s -u leaver", cluster.master().address);
        away.start();
        cluster.awaitWhole();
        cluster.elect(away);
        expect(ResponseCode.SUCCESS, added);
        expect(ResponseCode.NO_PERMISSION, revoked);
    }
}
