package migration;

import static clients.Fixture.BROKER;
import static clients.Fixture.BROKER_NAME;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.api;
import static clients.Fixture.numbers;
import static clients.Fixture.producer;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import clients.Fixture;
import clients.Inbox;
import clients.Transactions.Decider;
import harness.Check;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.TreeMap;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** What a store of any release holds. Delay level 1 is a second, and level 2 is {@link Move#PENDING}. */
public final class Main {
    private static final int FILLERS = 12;

    private Main() { }

    public static void main(String[] arguments) throws Exception {
        Move move = new Move(arguments);
        addTo(move);
        move.run();
    }

    public static void addTo(Move move) {
        addMessages(move);
        addPending(move);

        move.test("a push consumer goes on at its offset", "offsets", f -> {
            f.sendAll(numbers(0, 10));
            Inbox inbox = f.push();
            inbox.expect(numbers(0, 10));
            f.awaitCommitted(10);
            inbox.consumer.shutdown();
            f.sendAll(numbers(10, 20));
            move.awaitSaved();
        }, f -> {
            f.send("20");
            Inbox inbox = f.push();
            inbox.expect(numbers(10, 21));
            inbox.expectNoMore();
        });
    }

    private static void addMessages(Move move) {
        move.first("queues whose first messages, or all, have expired keep their offsets", "aged", f -> {
            Fixture.createTopic(f.topic, 2);
            producer().send(f.message("expired"), f.queue(1));
            byte[] filler = new byte[100_000];
            new Random(1).nextBytes(filler);
            for (int i = 0; i < FILLERS; i++) {
                producer().send(new Message(f.topic, filler), f.queue(0));
            }
        }, f -> {
            Check.equal(List.of(10L, 1L),
                List.of(reader().admin().minOffset(f.queue(0)), reader().admin().minOffset(f.queue(1))));
            Check.equal(2, reader().pull(f.queue(0), "*", 10).getMsgFoundList().size());
            Check.equal(1L, producer().send(f.message("new"), f.queue(1)).getQueueOffset());
        });

        move.test("plain, batched and compressed messages are as they were", "plain", f -> {
            Fixture.createTopic(f.topic, 4);
            Message keyed = f.message("keyed ü");
            keyed.setKeys("key");
            keyed.setTags("tag");
            keyed.setFlag(7);
            keyed.putUserProperty("colour", "grün");
            List<Object> notes = new ArrayList<>(List.of(producer().send(keyed, f.queue(0)).getOffsetMsgId()));
            producer().send(numbers(0, 5).stream().map(f::message).toList(), f.queue(1));
            producer().send(f.message("compressed ".repeat(2000)), f.queue(3));
            Check.eventually(() -> Check.equal(7, reader().all(f.topic).size()));
            notes.addAll(described(reader().all(f.topic)));
            move.note(f, notes.toArray());
        }, f -> {
            List<String> notes = move.notes(f);
            Check.equal(notes.subList(1, notes.size()), described(reader().all(f.topic)));
            MessageExt keyed = reader().pull(f.queue(0), "tag", 0).getMsgFoundList().get(0);
            long at = keyed.getStoreTimestamp();
            Check.equal(List.of("keyed ü"),
                texts(reader().admin().queryMessage(f.topic, "key", 32, at - 1, at + 1).getMessageList()));
            Check.equal(5L, producer().send(f.message("later"), f.queue(1)).getQueueOffset());
            long oldPosition = Long.parseLong(notes.get(0).substring(16), 16);
            Check.that(keyed.getCommitLogOffset() > 2 << 20, "its position is one that Apache's log had");
            Check.that(oldPosition < 2 << 20, "Apache's log is longer than this case assumes");
        });

        move.test("a topic that was deleted and made again has only its new messages", "remade", f -> {
            f.sendAll(numbers(0, 3));
            f.awaitStored(3);
            api().deleteTopicInBroker(BROKER, f.topic, TIMEOUT);
            Fixture.createTopic(f.topic, 1);
            Check.equal(0L, f.send("new").getQueueOffset());
            f.awaitStored(1);
        }, f -> Check.equal(List.of("new"), texts(f.awaitStored(1))));
    }

    private static void addPending(Move move) {
        move.test("delay levels: one is not delivered again, and one comes on time", "levels", f -> {
            sendWithLevel(f, "early", 1);
            f.awaitStored(1);
            move.awaitSaved();
        }, f -> {
            move.note(f, System.currentTimeMillis());
            sendWithLevel(f, "pending", 2);
        }, f -> {
            List<MessageExt> stored = f.awaitStored(2);
            Check.equal(List.of("early", "pending"), texts(stored));
            long waited = stored.get(1).getStoreTimestamp() - Long.parseLong(move.notes(f).get(0));
            Check.that(waited >= Move.PENDING, "it came after " + waited + " ms");
        });

        move.test("retries, waiting or due, reach their group, and dead letters stay", "retries", f -> {
            f.sendAll(List.of("due", "dead", "waiting"));
            Inbox inbox = f.push();
            inbox.take(3);
            f.awaitCommitted(3);
            inbox.consumer.shutdown();
            sendBack(f, 0, 1);
            sendBack(f, 1, -1);
            reader().await("%RETRY%" + f.group, 1);
            move.awaitSaved();
        }, f -> sendBack(f, 2, 2), f -> {
            Inbox inbox = f.push();
            Check.equal(List.of("due 1 retries", "waiting 1 retries"), inbox.take(2).stream()
                .map(again -> text(again) + " " + again.getReconsumeTimes() + " " + again.getTopic())
                .sorted().toList());
            inbox.expectNoMore();
            Check.equal(List.of("dead"), texts(reader().await("%DLQ%" + f.group, 1)));
        });

        move.test("only open transactions are asked about, and each is published once", "halves", f -> {
            new Decider(f, ROLLBACK_MESSAGE, UNKNOW).send(f.message("rolled back"));
            f.close();
            Decider decider = new Decider(f, UNKNOW, UNKNOW);
            decider.send(f.message("checked"));
            Check.eventually(() -> Check.that(
                texts(decider.checks).stream().filter("checked"::equals).count() >= 2, "it has not been checked"));
        }, f -> {
            new Decider(f, UNKNOW, UNKNOW).send(f.message("fresh"));
            new Decider(f, COMMIT_MESSAGE, UNKNOW).send(f.message("committed"));
            f.awaitStored(1);
        }, f -> {
            new Decider(f, UNKNOW, COMMIT_MESSAGE);
            f.awaitStored(3);
            Thread.sleep(Inbox.SILENCE);
            Check.sameItems(List.of("committed", "checked", "fresh"), texts(f.awaitStored(3)));
        });
    }

    /** All that a consumer sees of each message, except its position. */
    private static List<String> described(List<MessageExt> messages) {
        return messages.stream().map(m -> List.of(m.getQueueId(), m.getQueueOffset(), m.getMsgId(), m.getFlag(),
            m.getSysFlag(), m.getBornTimestamp(), m.getBornHost(), m.getStoreTimestamp(), m.getStoreHost(),
            new TreeMap<>(m.getProperties()), Arrays.hashCode(m.getBody())).toString()).toList();
    }

    private static void sendWithLevel(Fixture f, String text, int level) throws Exception {
        Message message = f.message(text);
        message.setDelayTimeLevel(level);
        f.send(message);
    }

    @SuppressWarnings("deprecation")
    private static void sendBack(Fixture f, int offset, int level) throws Exception {
        var consumer = (org.apache.rocketmq.client.consumer.DefaultMQPullConsumer) reader().admin();
        consumer.sendMessageBack(f.awaitStored(3).get(offset), level, BROKER_NAME, f.group);
    }
}
