package proxy;

import harness.Check;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.remoting.protocol.subscription.CustomizedRetryPolicy;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;

/** Creates topics and groups on every broker, as an operator would with mqadmin. */
public final class Admin {
    static final List<String> BROKERS = List.of(System.getenv("BROKERS").split(" "));
    static final boolean ON_APACHE = "apache".equals(System.getenv("BROKERS_ARE"));
    static final String INGRESS = System.getenv("INGRESS_ADDR");
    static final int QUEUES = 4;

    /** Empty in local mode. */
    private static final String NAMESRV = System.getenv("NAMESRV_ADDR");
    private static final int TIMEOUT = 30_000;
    private static MQClientAPIImpl api;

    private Admin() { }

    /** Creates the groups of another language's cases, whose names begin with the one argument. */
    public static void main(String[] arguments) throws Exception {
        createGroup(retriedTwice(arguments[0] + "-push-retries"));
        createGroup(retriedTwice(arguments[0] + "-simple-retries"));
        createGroup(orderly(retriedTwice(arguments[0] + "-orderly")));
        Runtime.getRuntime().halt(0);
    }

    static SubscriptionGroupConfig group(String name) {
        SubscriptionGroupConfig group = new SubscriptionGroupConfig();
        group.setGroupName(name);
        return group;
    }

    static SubscriptionGroupConfig retriedTwice(String name) {
        SubscriptionGroupConfig group = group(name);
        group.setRetryMaxTimes(2);
        group.getGroupRetryPolicy().setCustomizedRetryPolicy(new CustomizedRetryPolicy(new long[] {1000, 1000}));
        return group;
    }

    static SubscriptionGroupConfig orderly(SubscriptionGroupConfig group) {
        group.setConsumeMessageOrderly(true);
        return group;
    }

    static void createGroup(SubscriptionGroupConfig group) throws Exception {
        for (String broker : BROKERS) {
            api().createSubscriptionGroup(broker, group, TIMEOUT);
        }
    }

    static void createTopic(String name, String messageType) throws Exception {
        TopicConfig topic = new TopicConfig(name, QUEUES, QUEUES, 6);
        topic.setAttributes(Map.of("+message.type", messageType));
        // Apache's broker may skip the registration that follows a change, so the change is repeated.
        Check.eventually(() -> {
            for (String broker : BROKERS) {
                api().createTopic(broker, "TBW102", topic, TIMEOUT);
            }
            if (!NAMESRV.isEmpty()) {
                var route = api().getTopicRouteInfoFromNameServer(name, TIMEOUT);
                Check.equal(BROKERS.size(), route.getQueueDatas().size());
            }
        });
    }

    private static synchronized MQClientAPIImpl api() throws Exception {
        if (api == null) {
            DefaultMQProducer owner = new DefaultMQProducer("admin");
            owner.setNamesrvAddr(NAMESRV.isEmpty() ? INGRESS : NAMESRV);
            api = MQClientManager.getInstance().getOrCreateMQClientInstance(owner).getMQClientAPIImpl();
            api.start();
        }
        return api;
    }
}
