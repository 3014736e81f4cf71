package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.NAMESRV;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.uniqueName;

import clients.Fixture;
import harness.Check;
import io.netty.channel.ChannelHandlerContext;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.impl.ClientRemotingProcessor;
import org.apache.rocketmq.client.impl.mqclient.MQClientAPIExt;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.remoting.netty.NettyClientConfig;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.filter.FilterAPI;
import org.apache.rocketmq.remoting.protocol.heartbeat.ConsumeType;
import org.apache.rocketmq.remoting.protocol.heartbeat.ConsumerData;
import org.apache.rocketmq.remoting.protocol.heartbeat.HeartbeatData;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;

/** One connection to the broker, through the request layer of Apache's client, which its proxy also uses. */
public final class Wire {
    public final MQClientAPIExt api;
    public final String clientId = uniqueName("wire");
    private final BlockingQueue<RemotingCommand> notices = new LinkedBlockingQueue<>();

    public Wire(Fixture f) {
        NettyClientConfig netty = new NettyClientConfig();
        netty.setConnectTimeoutMillis(TIMEOUT);
        netty.setClientWorkerThreads(1);
        ClientRemotingProcessor collector = new ClientRemotingProcessor(null) {
            @Override
            public RemotingCommand processRequest(ChannelHandlerContext context, RemotingCommand request) {
                notices.add(request);
                return null;
            }
        };
        api = new MQClientAPIExt(Fixture.configured(new ClientConfig()), netty, collector, null);
        api.getRemotingClient().registerProcessor(RequestCode.NOTIFY_UNSUBSCRIBE_LITE, collector, null);
        api.updateNameServerAddressList(NAMESRV);
        api.start();
        f.onClose(api::shutdown);
    }

    /** Sends a request with these header fields, given as name, value, name, value. */
    public RemotingCommand call(int code, Object... fields) throws Exception {
        return api.invoke(BROKER, request(code, fields), TIMEOUT).get();
    }

    /** Sends a message without the checks that a producer makes first. */
    public CompletableFuture<RemotingCommand> send(String topic, int queue, String properties, byte[] body) {
        RemotingCommand request = request(RequestCode.SEND_MESSAGE, "producerGroup", "producers", "topic", topic,
            "defaultTopic", "TBW102", "defaultTopicQueueNums", 4, "queueId", queue, "sysFlag", 0,
            "bornTimestamp", System.currentTimeMillis(), "flag", 0, "properties", properties);
        request.setBody(body);
        return api.invoke(BROKER, request, TIMEOUT);
    }

    /** The header fields of the next request that the broker sends, which must have this code. */
    public Map<String, String> notice(int code) throws InterruptedException {
        RemotingCommand notice = notices.poll(Check.PATIENCE.toSeconds(), TimeUnit.SECONDS);
        Check.that(notice != null, "no notice " + code + " came");
        Check.equal(code, notice.getCode());
        return notice.getExtFields();
    }

    public void forgetNotices() {
        notices.clear();
    }

    public void createTopic(String topic, int queues, Map<String, String> attributes) throws Exception {
        TopicConfig config = new TopicConfig(topic, queues, queues);
        config.setAttributes(additions(attributes));
        api.createTopic(BROKER, "TBW102", config, TIMEOUT);
        Fixture.awaitRoute(topic);
    }

    public void createGroup(String group, Consumer<SubscriptionGroupConfig> setup) throws Exception {
        SubscriptionGroupConfig config = new SubscriptionGroupConfig();
        config.setGroupName(group);
        setup.accept(config);
        config.setAttributes(additions(config.getAttributes()));
        api.createSubscriptionGroup(BROKER, config, TIMEOUT);
    }

    /** Joins the fixture's group with a heartbeat. */
    public void join(Fixture f, String asClient, ConsumeType type, String tags) throws Exception {
        ConsumerData consumer = new ConsumerData();
        consumer.setGroupName(f.group);
        consumer.setConsumeType(type);
        consumer.setMessageModel(MessageModel.CLUSTERING);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.getSubscriptionDataSet().add(FilterAPI.buildSubscriptionData(f.topic, tags));
        HeartbeatData heartbeat = new HeartbeatData();
        heartbeat.setClientID(asClient);
        heartbeat.getConsumerDataSet().add(consumer);
        api.sendHeartbeat(BROKER, heartbeat, TIMEOUT);
    }

    private static RemotingCommand request(int code, Object... fields) {
        RemotingCommand request = RemotingCommand.createRequestCommand(code, null);
        for (int i = 0; i < fields.length; i += 2) {
            request.addExtField((String) fields[i], fields[i + 1].toString());
        }
        return request;
    }

    private static Map<String, String> additions(Map<String, String> attributes) {
        return attributes.entrySet().stream()
            .collect(Collectors.toMap(each -> "+" + each.getKey(), Map.Entry::getValue));
    }
}
