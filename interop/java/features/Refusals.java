package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.onTopic;
import static features.Popper.LONG_LEASE;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.constant.PermName;
import org.apache.rocketmq.common.producer.RecallMessageHandle;
import org.apache.rocketmq.common.sysflag.PullSysFlag;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;
import org.apache.rocketmq.remoting.protocol.RequestCode;

/** A bad request gets the code that clients expect and, from us, a remark that names what is wrong. */
final class Refusals {
    private static final String RECEIPT_AT_77 = "77 1700000000000 30000 0 0 broker-a 0 77";

    private Refusals() { }

    /** A request that the broker must refuse. */
    private interface Request {
        RemotingCommand send(Wire wire, Fixture f) throws Exception;
    }

    static void addTo(Suite suite) {
        suite.test("refuses an unknown request code", refused(3, "9999", (wire, f) -> wire.call(9999)));

        suite.test("refuses a send to a topic with a bad character in its name",
            refused(29, "no spaces", (wire, f) -> send(wire, "no spaces", 0, "")));
        suite.test("refuses a send to a topic with too long a name",
            refused(29, "127", (wire, f) -> send(wire, "t".repeat(128), 0, "")));
        suite.test("refuses a send to one of the broker's own topics",
            refused(16, "SCHEDULE_TOPIC_XXXX", (wire, f) -> send(wire, "SCHEDULE_TOPIC_XXXX", 0, "")));
        suite.test("refuses a send to a queue that does not exist",
            refused(29, "77", (wire, f) -> send(wire, f.topic, 77, "")));
        suite.test("refuses a send with a delay that is no number",
            refused(13, "soon", (wire, f) -> send(wire, f.topic, 0, "TIMER_DELAY_MS\1soon")));
        suite.test("refuses a send with a delay of 401 days",
            refused(13, "400", (wire, f) -> send(wire, f.topic, 0, "TIMER_DELAY_SEC\1" + 401 * 86_400)));
        suite.oursAlone("refuses a send to a read-only topic", refused(16, "topic-", (wire, f) -> {
            wire.api.createTopic(BROKER, "TBW102", new TopicConfig(f.topic, 1, 1, PermName.PERM_READ), TIMEOUT);
            return send(wire, f.topic, 0, "");
        }));

        suite.test("refuses a pull from an unknown topic",
            refused(17, "absent", (wire, f) -> pull(wire, f.group, "absent", "TAG", "*")));
        suite.oursAlone("refuses a pull with a malformed SQL92 filter",
            refused(23, "AND", (wire, f) -> pull(wire, f.group, f.topic, "SQL92", "a > AND 1")));
        suite.test("refuses a pull by a group with a bad character in its name",
            refused(26, "no spaces", (wire, f) -> pull(wire, "no spaces", f.topic, "TAG", "*")));
        suite.test("refuses a pull by a group that may not consume", refused(16, "group-", (wire, f) -> {
            wire.createGroup(f.group, group -> group.setConsumeEnable(false));
            return pull(wire, f.group, f.topic, "TAG", "*");
        }));

        suite.test("refuses a pop from an unknown topic",
            refused(17, "absent", (wire, f) -> pop(wire, f, "absent", 1, "a > 1")));
        suite.test("refuses a pop of more than 32 messages",
            refused(29, "32", (wire, f) -> pop(wire, f, f.topic, 33, "a > 1")));
        suite.test("refuses a pop with a malformed SQL92 filter",
            refused(23, "AND", (wire, f) -> pop(wire, f, f.topic, 1, "a > AND 1")));

        suite.test("refuses an ack of an offset outside the queue",
            refused(208, "receipt", (wire, f) -> onReceipt(wire, f, RequestCode.ACK_MESSAGE, RECEIPT_AT_77, 77)));
        suite.test("refuses a change of invisible time for an offset outside the queue",
            refused(208, "receipt", (wire, f) ->
                onReceipt(wire, f, RequestCode.CHANGE_MESSAGE_INVISIBLETIME, RECEIPT_AT_77, 77)));
        suite.oursAlone("refuses an ack with a malformed receipt",
            refused(29, "receipt", (wire, f) -> onReceipt(wire, f, RequestCode.ACK_MESSAGE, "nonsense", 0)));

        suite.test("refuses a recall with a malformed handle",
            refused(604, "handle", (wire, f) -> recall(wire, f, "nonsense")));
        suite.test("refuses a recall with a handle from another topic",
            refused(604, "topic", (wire, f) -> recall(wire, f,
            RecallMessageHandle.HandleV1.buildHandle("other", BROKER_NAME, String.valueOf(Long.MAX_VALUE), "ID"))));
        suite.test("refuses a recall after the delivery time", refused(604, "", (wire, f) -> recall(wire, f,
            RecallMessageHandle.HandleV1.buildHandle(f.topic, BROKER_NAME, "1700000000000", "ID"))));
    }

    private static Suite.Body refused(int code, String named, Request request) {
        return onTopic(1, f -> {
            RemotingCommand reply = request.send(new Wire(f), f);
            Check.that(reply.getCode() == code,
                "expected " + code + ", got " + reply.getCode() + ": " + reply.getRemark());
            if (!Suite.AGAINST_APACHE) {
                Check.contains(reply.getRemark(), named);
            }
        });
    }

    private static RemotingCommand send(Wire wire, String topic, int queue, String properties) throws Exception {
        return wire.send(topic, queue, properties, new byte[] {1}).get();
    }

    private static RemotingCommand pull(Wire wire, String group, String topic, String type, String filter)
        throws Exception {
        return wire.call(RequestCode.PULL_MESSAGE, "consumerGroup", group, "topic", topic, "queueId", 0,
            "queueOffset", 0, "maxMsgNums", 1, "sysFlag", PullSysFlag.buildSysFlag(false, false, true, false),
            "commitOffset", 0, "suspendTimeoutMillis", 0, "subVersion", 0,
            "expressionType", type, "subscription", filter);
    }

    private static RemotingCommand pop(Wire wire, Fixture f, String topic, int most, String sql) throws Exception {
        return wire.call(RequestCode.POP_MESSAGE, "consumerGroup", f.group, "topic", topic, "queueId", -1,
            "maxMsgNums", most, "invisibleTime", LONG_LEASE, "pollTime", 20_000, "initMode", 0,
            "bornTime", System.currentTimeMillis(), "expType", "SQL92", "exp", sql);
    }

    private static RemotingCommand onReceipt(Wire wire, Fixture f, int code, String receipt, long offset)
        throws Exception {
        return wire.call(code, "consumerGroup", f.group, "topic", f.topic, "queueId", 0, "extraInfo", receipt,
            "offset", offset, "invisibleTime", LONG_LEASE);
    }

    private static RemotingCommand recall(Wire wire, Fixture f, String handle) throws Exception {
        return wire.call(RequestCode.RECALL_MESSAGE, "producerGroup", f.group, "topic", f.topic,
            "recallHandle", handle);
    }
}
