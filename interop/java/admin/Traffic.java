package admin;

import static clients.Fixture.BROKER;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.numbers;

import clients.Fixture;
import clients.Inbox;
import features.Wire;
import harness.Check;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.protocol.RequestCode;
import org.apache.rocketmq.remoting.protocol.heartbeat.ConsumeType;

/**
 * The known traffic that reports are checked against, and which no case changes: five messages in a topic of
 * one queue, a group that stopped after three of them, and a group that is online and has read them all.
 */
final class Traffic {
    static final String TOPIC = "orders";
    static final String LAGGING = "lagging";
    static final String ONLINE = "online";

    final List<SendResult> sent = new ArrayList<>();
    final Inbox inbox;

    Traffic() throws Exception {
        Fixture online = new Fixture(TOPIC, ONLINE);
        Fixture.createTopic(TOPIC, 1);
        for (String number : numbers(0, 5)) {
            Message message = online.message("body-" + number);
            message.setTags(sent.size() % 2 == 0 ? "even" : "odd");
            message.setKeys("key-" + number);
            sent.add(online.send(message));
        }
        commit(new Fixture(TOPIC, LAGGING), 3);
        inbox = online.push(consumer -> consumer.subscribe(TOPIC, "even || odd"));
        inbox.take(5);
        online.awaitCommitted(5);
        // mqadmin finds a group's brokers through its retry topic.
        Fixture.awaitRoute("%RETRY%" + ONLINE);
    }

    /** Leaves the fixture's group offline, at this offset of the first queue. */
    static void commit(Fixture f, long offset) throws Exception {
        Wire wire = new Wire(f);
        wire.join(f, wire.clientId, ConsumeType.CONSUME_PASSIVELY, "*");
        Check.equal(0, wire.call(RequestCode.UPDATE_CONSUMER_OFFSET,
            "consumerGroup", f.group, "topic", f.topic, "queueId", 0, "commitOffset", offset).getCode());
        wire.api.unregisterClient(BROKER, wire.clientId, null, f.group, TIMEOUT);
    }

    String clientId() {
        return inbox.consumer.buildMQClientId();
    }
}
