package soak;

import java.util.Map;
import java.util.function.Consumer;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.MessageRequestMode;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;

/** Creates topics and groups, as an operator would. */
final class Admin {
    static final int QUEUES = 4;

    private static final String BROKER = System.getenv("BROKER_ADDR");
    private static final MQClientAPIImpl API = MQClientManager.getInstance()
        .getOrCreateMQClientInstance(Remoting.configured(new DefaultMQProducer("admin"))).getMQClientAPIImpl();

    static {
        API.start();
    }

    private Admin() { }

    static void createTopic(String name, String messageType) throws Exception {
        TopicConfig topic = new TopicConfig(name, QUEUES, QUEUES, 6);
        topic.setAttributes(Map.of("+message.type", messageType));
        API.createTopic(BROKER, "TBW102", topic, Main.TIMEOUT);
    }

    static Group create(Group group, Consumer<SubscriptionGroupConfig> settings) throws Exception {
        SubscriptionGroupConfig config = new SubscriptionGroupConfig();
        config.setGroupName(group.name);
        settings.accept(config);
        API.createSubscriptionGroup(BROKER, config, Main.TIMEOUT);
        return group;
    }

    static void makePop(Group group) throws Exception {
        API.setMessageRequestMode(BROKER, group.topic, group.name, MessageRequestMode.POP, -1, Main.TIMEOUT);
    }
}
