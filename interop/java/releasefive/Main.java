package releasefive;

import static clients.Fixture.BROKER;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.producer;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static features.Popper.LONG_LEASE;
import static features.Popper.receipt;
import static migration.Move.PENDING;

import clients.Fixture;
import clients.Inbox;
import features.LiteTopics;
import features.Popper;
import features.Wire;
import harness.Check;
import java.util.List;
import migration.Move;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** What only a store of release 5 holds. The suite has Apache's broker append long timers again every few seconds. */
public final class Main {
    private Main() { }

    public static void main(String[] arguments) throws Exception {
        Move move = new Move(arguments);
        migration.Main.addTo(move);
        addTimers(move);
        addPops(move);

        move.test("lite topics keep their offsets", "lite", f -> LiteTopics.send(f, "a1", "b1", "a2"), f -> {
            LiteTopics.send(f, "a3");
            var offsets = new Wire(f).api.getLiteTopicInfo(BROKER, f.topic, "a", TIMEOUT).getTopicOffset();
            Check.equal(List.of(0L, 3L), List.of(offsets.getMinOffset(), offsets.getMaxOffset()));
        });

        move.test("a group keeps its settings", "settings",
            f -> new Wire(f).createGroup(f.group, group -> group.setRetryMaxTimes(7)),
            f -> Check.equal(7,
                new Wire(f).api.getSubscriptionGroupConfig(BROKER, f.group, TIMEOUT).getRetryMaxTimes()));
        move.run();
    }

    private static void addTimers(Move move) {
        move.test("timers come once and on time, unless they are recalled before or after", "timers", f -> {
            sendAt(f, "early", System.currentTimeMillis() + 2000);
            f.awaitStored(1);
        }, f -> {
            long due = System.currentTimeMillis() + PENDING;
            sendAt(f, "pending", due);
            producer().recallMessage(f.topic, sendAt(f, "recalled", due - 2000).getRecallHandle());
            SendResult distant = sendAt(f, "distant", due + LONG_LEASE);
            move.note(f, due, distant.getRecallHandle(), distant.getMsgId());
            // Long enough for each to be appended again.
            Thread.sleep(7000);
        }, f -> {
            List<String> notes = move.notes(f);
            Fixture.awaitRoute(f.topic);
            Check.equal(notes.get(2), producer().recallMessage(f.topic, notes.get(1)));
            Check.that(f.awaitStored(2).get(1).getStoreTimestamp() >= Long.parseLong(notes.get(0)), "it came early");
            Thread.sleep(Inbox.SILENCE);
            Check.equal(List.of("early", "pending"), texts(f.awaitStored(2)));
        });
    }

    private static void addPops(Move move) {
        move.test("unacked pops come back when their time is up, and old receipts are good", "pops", f -> {
            f.sendAll(List.of("acked", "acked later", "unacked", "fresh"));
            f.awaitStored(4);
        }, f -> {
            Popper popper = new Popper(f, LONG_LEASE);
            List<MessageExt> taken = popper.take(3);
            popper.ack(taken.get(0));
            move.note(f, receipt(taken.get(1)), System.currentTimeMillis() + PENDING);
            popper.renew(receipt(taken.get(2)), PENDING);
            move.awaitSaved();
        }, f -> {
            Popper popper = new Popper(f, LONG_LEASE);
            Check.equal(AckStatus.OK, popper.tryAck(move.notes(f).get(0)));
            List<MessageExt> taken = popper.take(2);
            Check.that(System.currentTimeMillis() >= Long.parseLong(move.notes(f).get(1)), "it came back early");
            Check.sameItems(List.of("fresh 0", "unacked 1"), withRetries(taken));
            for (MessageExt message : taken) {
                popper.ack(message);
            }
            f.awaitCommitted(4);
        });

        move.test("messages in a pop retry topic come back from their own", "failed", f -> {
            f.sendAll(List.of("done", "out again", "waiting"));
            f.awaitStored(3);
            new Popper(f, 3000).take(3);
            reader().await("%RETRY%" + f.group + "_" + f.topic, 3);
        }, f -> {
            Popper popper = new Popper(f, PENDING);
            popper.ack(popper.take());
            Check.equal("out again", text(popper.take()));
            move.awaitSaved();
        }, f -> {
            Popper popper = new Popper(f, LONG_LEASE);
            List<MessageExt> taken = popper.take(2);
            Check.sameItems(List.of("out again 2", "waiting 1"), withRetries(taken));
            Check.sameItems(List.of(1L, 2L), taken.stream().map(MessageExt::getQueueOffset).toList());
            popper.expectNothing();
        });

        move.test("an ordered pop goes on with what was not acked", "ordered", f -> {
            f.sendAll(List.of("acked", "unacked", "fresh"));
            f.awaitStored(3);
            Popper popper = ordered(f);
            popper.ack(popper.take(2).get(0));
            move.awaitSaved();
        }, f -> Check.equal(List.of("unacked", "fresh"), texts(ordered(f).take(2))));
    }

    private static Popper ordered(Fixture f) {
        Popper popper = new Popper(f, LONG_LEASE);
        popper.request.setOrder(true);
        return popper;
    }

    private static List<String> withRetries(List<MessageExt> messages) {
        return messages.stream().map(message -> text(message) + " " + message.getReconsumeTimes()).toList();
    }

    private static SendResult sendAt(Fixture f, String text, long due) throws Exception {
        Message message = f.message(text);
        message.setDeliverTimeMs(due);
        return f.send(message);
    }
}
