package clients;

import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;

import harness.Check;
import harness.Suite;
import java.util.List;
import org.apache.rocketmq.client.MQAdmin;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;

/** Finding a message, and its trace. */
final class LookUps {
    private static final String TRACE_TOPIC = "RMQ_SYS_TRACE_TOPIC";

    private LookUps() { }

    static void addTo(Suite suite) {
        suite.smoke("a message is found by its unique id and by its offset id", onTopic(1, f -> {
            f.send("other");
            SendResult sent = f.send("wanted");
            MQAdmin admin = reader().admin();
            Check.eventually(() -> Check.equal("wanted", text(admin.viewMessage(f.topic, sent.getMsgId()))));
            Check.equal("wanted", text(admin.viewMessage(f.topic, sent.getOffsetMsgId())));
        }));

        suite.test("messages are found by any of their keys, within a span of time", onTopic(2, f -> {
            for (String keys : List.of("order-1 alice", "order-2 alice", "order-3 bob")) {
                Message message = f.message(keys);
                message.setKeys(keys);
                f.send(message);
            }
            reader().awaitKey(f.topic, "bob");
            Check.sameItems(List.of("order-1 alice", "order-2 alice"), byKey(f, "alice", 0));
            Check.equal(List.of("order-2 alice"), byKey(f, "order-2", 0));
            Check.equal(208, Check.fails(MQClientException.class, () -> byKey(f, "carol", 0)).getResponseCode());
            long later = System.currentTimeMillis() + 60_000;
            Check.equal(208, Check.fails(MQClientException.class, () -> byKey(f, "alice", later)).getResponseCode());
        }));

        suite.test("a traced producer's send is found in the trace topic", onTopic(1, f -> {
            SendResult sent = f.start(new DefaultMQProducer(f.group, true, TRACE_TOPIC)).send(f.message("traced"));
            Check.that(sent.isTraceOn(), "the broker switched tracing off");
            Check.contains(text(reader().awaitKey(TRACE_TOPIC, sent.getMsgId())), "Pub", f.topic, f.group);
        }));
    }

    private static List<String> byKey(Fixture f, String key, long from) throws Exception {
        return texts(reader().admin().queryMessage(f.topic, key, 32, from, Long.MAX_VALUE).getMessageList());
    }
}
