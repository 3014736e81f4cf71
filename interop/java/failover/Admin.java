package failover;

import harness.Check;
import harness.Printed;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.netty.NettyClientConfig;
import org.apache.rocketmq.remoting.netty.NettyRemotingClient;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo;
import org.apache.rocketmq.remoting.protocol.body.BrokerReplicasInfo.ReplicasInfo;
import org.apache.rocketmq.remoting.protocol.header.SendMessageRequestHeader;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Somebody who runs mqadmin, and calls servers directly so that no cache of routes is in the way. */
final class Admin extends MQAdminStartup {
    private final String nameServers;
    private final RPCHook signer;
    private final NettyRemotingClient remoting = new NettyRemotingClient(new NettyClientConfig());

    /** The signer may be null. */
    Admin(String nameServers, RPCHook signer) {
        this.nameServers = nameServers;
        this.signer = signer;
        remoting.registerRPCHook(signer);
        remoting.start();
    }

    /** Returns what mqadmin printed, with each run of blanks as one space. */
    String run(String line, Object... values) {
        // Some commands keep the client of their last run, which is shut down.
        SUB_COMMANDS.clear();
        String[] arguments = (line.formatted(values) + " -n " + nameServers).split(" ");
        return Printed.by(() -> main0(arguments, signer)).replaceAll("\\s+", " ");
    }

    /** Repeats a command until it reports success, as it may not while a master is being elected. */
    void succeed(String line, Object... values) throws Exception {
        Check.eventually(() -> Check.contains(run(line, values), "success"));
    }

    RemotingCommand call(String address, int code, String body) throws Exception {
        RemotingCommand request = RemotingCommand.createRequestCommand(code, null);
        request.setBody(body.getBytes(StandardCharsets.UTF_8));
        return remoting.invokeSync(address, request, 1000);
    }

    CompletableFuture<RemotingCommand> send(String address, String topic) {
        SendMessageRequestHeader header = new SendMessageRequestHeader();
        header.setTopic(topic);
        header.setQueueId(0);
        RemotingCommand request = RemotingCommand.createRequestCommand(RequestCode.SEND_MESSAGE, header);
        request.setBody(new byte[] {'?'});
        return remoting.invoke(address, request, 20_000);
    }

    /** Only the leading controller answers. */
    ReplicasInfo group(String controller, String brokerName) throws Exception {
        RemotingCommand reply =
            call(controller, RequestCode.CONTROLLER_GET_SYNC_STATE_DATA, "[\"" + brokerName + "\"]");
        Check.that(reply.getCode() == 0, controller + " says " + reply.getRemark());
        return BrokerReplicasInfo.decode(reply.getBody(), BrokerReplicasInfo.class).getReplicasInfoTable()
            .get(brokerName);
    }
}
