package clients;

import static clients.Fixture.onTopic;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import harness.Check;
import harness.Suite;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Half messages and their verdicts. The suite makes the broker check back every second, five times. */
public final class Transactions {
    private static final int MAX_CHECKS = 5;

    private Transactions() { }

    /** A producer that gives one verdict at once and another when the broker checks back. */
    public static final class Decider implements TransactionListener {
        public final List<MessageExt> checks = new CopyOnWriteArrayList<>();
        public final TransactionMQProducer producer;
        private final LocalTransactionState atOnce;
        private final LocalTransactionState onCheck;

        public Decider(Fixture f, LocalTransactionState atOnce, LocalTransactionState onCheck) throws Exception {
            this.atOnce = atOnce;
            this.onCheck = onCheck;
            producer = new TransactionMQProducer(f.group + "-producers");
            producer.setTransactionListener(this);
            f.start(producer);
        }

        public SendResult send(Message message) throws MQClientException {
            SendResult result = producer.sendMessageInTransaction(message, null);
            Check.equal(SendStatus.SEND_OK, result.getSendStatus());
            return result;
        }

        @Override
        public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
            return atOnce;
        }

        @Override
        public LocalTransactionState checkLocalTransaction(MessageExt message) {
            checks.add(message);
            return onCheck;
        }
    }

    static void addTo(Suite suite) {
        suite.test("a committed message is delivered once", onTopic(1, f -> {
            Inbox inbox = f.push(consumer -> consumer.subscribe(f.topic, "paid"));
            Message message = f.message("committed");
            message.setTags("paid");
            SendResult sent = new Decider(f, COMMIT_MESSAGE, UNKNOW).send(message);
            MessageExt read = inbox.take();
            Check.equal(List.of("committed", sent.getMsgId()), List.of(text(read), read.getMsgId()));
            inbox.expectNoMore();
        }));

        suite.test("a message that is rolled back is never delivered", onTopic(1, f -> {
            new Decider(f, ROLLBACK_MESSAGE, UNKNOW).send(f.message("rolled back"));
            expectNothingPublished(f);
        }));

        suite.test("an undecided message is checked, and delivered on commit", onTopic(1, f -> {
            Decider decider = new Decider(f, UNKNOW, COMMIT_MESSAGE);
            SendResult sent = decider.send(f.message("in doubt"));
            Check.equal("in doubt", text(f.awaitStored(1).get(0)));
            MessageExt asked = decider.checks.get(0);
            Check.equal(List.of(f.topic, "in doubt", sent.getMsgId()),
                List.of(asked.getTopic(), text(asked), asked.getTransactionId()));
        }));

        suite.test("an undecided message is checked, and dropped on rollback", onTopic(1, f -> {
            Decider decider = new Decider(f, UNKNOW, ROLLBACK_MESSAGE);
            decider.send(f.message("in doubt"));
            Check.eventually(() -> Check.that(!decider.checks.isEmpty(), "no check came"));
            expectNothingPublished(f);
        }));

        suite.test("another producer of the group answers for one that is gone", onTopic(1, f -> {
            Decider gone = new Decider(f, UNKNOW, UNKNOW);
            new Decider(f, UNKNOW, COMMIT_MESSAGE);
            gone.send(f.message("orphan"));
            gone.producer.shutdown();
            Check.equal("orphan", text(f.awaitStored(1).get(0)));
        }));

        suite.test("no check comes within a message's immunity time", onTopic(1, f -> {
            Message message = f.message("immune");
            message.putUserProperty("CHECK_IMMUNITY_TIME_IN_SECONDS", "3");
            long sentAt = System.currentTimeMillis();
            new Decider(f, UNKNOW, COMMIT_MESSAGE).send(message);
            long waited = f.awaitStored(1).get(0).getStoreTimestamp() - sentAt;
            Check.that(waited >= 3000, "checked after " + waited + " ms");
        }));

        suite.test("a message that is never decided goes to the discard topic", onTopic(1, f -> {
            Decider decider = new Decider(f, UNKNOW, UNKNOW);
            String id = decider.send(f.message(f.topic)).getMsgId();
            Check.eventually(() -> Check.equal(List.of(id), reader().all("TRANS_CHECK_MAX_TIME_TOPIC").stream()
                .filter(discarded -> text(discarded).equals(f.topic)).map(MessageExt::getMsgId).toList()));
            Check.eventually(() -> Check.equal(MAX_CHECKS, decider.checks.size()));
            expectNothingPublished(f);
        }));
    }

    private static void expectNothingPublished(Fixture f) throws Exception {
        Thread.sleep(Inbox.SILENCE);
        f.send("marker");
        Check.equal(List.of("marker"), texts(f.awaitStored(1)));
    }
}
