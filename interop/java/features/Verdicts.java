package features;

import static clients.Fixture.onTopic;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.sysflag.MessageSysFlag;
import org.apache.rocketmq.remoting.protocol.RequestCode;

/** A transaction is decided once. Apache publishes a message for every commit that it gets. */
final class Verdicts {
    static final int COMMIT = MessageSysFlag.TRANSACTION_COMMIT_TYPE;
    static final int ROLLBACK = MessageSysFlag.TRANSACTION_ROLLBACK_TYPE;

    private Verdicts() { }

    /** Where a half message is, as its producer must say when it decides. */
    record Half(String id, long queueOffset, long position) { }

    static void addTo(Suite suite) {
        suite.oursAlone("a second commit publishes nothing", onTopic(1, f -> expectPublished(f, 1, COMMIT, COMMIT)));
        suite.oursAlone("a commit after a rollback publishes nothing",
            onTopic(1, f -> expectPublished(f, 0, ROLLBACK, COMMIT)));
        suite.test("a rollback after a commit takes nothing back",
            onTopic(1, f -> expectPublished(f, 1, COMMIT, ROLLBACK)));
    }

    private static void expectPublished(Fixture f, long count, int... verdicts) throws Exception {
        Wire wire = new Wire(f);
        Half half = prepare(f, "half");
        for (int verdict : verdicts) {
            decide(wire, f, half, verdict);
        }
        Check.equal(count, f.send("marker").getQueueOffset());
    }

    /** Sends a half message whose producer group has no member to check back with. */
    static Half prepare(Fixture f, String text) throws Exception {
        Message message = f.message(text);
        MessageAccessor.putProperty(message, "TRAN_MSG", "true");
        MessageAccessor.putProperty(message, "PGROUP", f.group);
        message.putUserProperty("CHECK_IMMUNITY_TIME_IN_SECONDS", "600");
        SendResult sent = f.send(message);
        return new Half(sent.getMsgId(), sent.getQueueOffset(),
            MessageDecoder.decodeMessageId(sent.getOffsetMsgId()).getOffset());
    }

    static void decide(Wire wire, Fixture f, Half half, int verdict) throws Exception {
        wire.call(RequestCode.END_TRANSACTION, "topic", f.topic, "producerGroup", f.group,
            "tranStateTableOffset", half.queueOffset, "commitLogOffset", half.position, "commitOrRollback", verdict,
            "fromTransactionCheck", false, "msgId", half.id, "transactionId", half.id);
    }
}
