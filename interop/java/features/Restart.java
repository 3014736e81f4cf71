package features;

import static clients.Fixture.BROKER;
import static clients.Fixture.TIMEOUT;
import static clients.Fixture.api;
import static clients.Fixture.numbers;
import static clients.Fixture.producer;
import static clients.Fixture.reader;
import static clients.Fixture.text;
import static clients.Fixture.texts;
import static features.Popper.LONG_LEASE;

import clients.Fixture;
import clients.Inbox;
import harness.Check;
import harness.Suite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.rocketmq.client.consumer.AckStatus;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.protocol.RequestCode;

/**
 * What the broker remembers. The suite runs this with "before", restarts the broker, and runs it with "after".
 * Each case has a step for each run; the first leaves notes for the second in the scratch folder.
 */
public final class Restart {
    /** Time for a restart, in milliseconds. What expires during it must be handled all the same. */
    private static final long ACROSS_RESTART = 15_000;

    private final Suite suite;
    private final boolean before;

    private Restart(String phase) {
        suite = new Suite(phase + " a restart");
        before = phase.equals("before");
    }

    public static void main(String[] arguments) throws Exception {
        Restart restart = new Restart(arguments[0]);
        restart.addCases();
        restart.suite.run(16);
    }

    private void addCases() {
        suite.test("messages, keys and the group's offset", across("stored", f -> {
            f.sendAll(numbers(0, 5));
            Inbox inbox = f.push();
            inbox.expect(numbers(0, 5));
            f.awaitCommitted(5);
            inbox.consumer.shutdown();
            Message keyed = f.message("keyed");
            keyed.setKeys("key");
            note(f, f.send(keyed).getOffsetMsgId());
        }, f -> {
            Check.equal(6L, f.send("later").getQueueOffset());
            f.push().expect("keyed", "later");
            Check.equal("keyed", text(reader().awaitKey(f.topic, "key")));
            Check.equal("keyed", text(reader().admin().viewMessage(f.topic, notes(f).get(0))));
        }));

        suite.test("leases and their receipts", across("leases", f -> {
            f.sendAll(List.of("acked before", "acked after", "renewed after", "lapsed"));
            f.awaitStored(4);
            Popper popper = new Popper(f, LONG_LEASE);
            List<String> receipts = popper.take(4).stream().map(Popper::receipt).toList();
            Check.equal(AckStatus.OK, popper.tryAck(popper.renew(receipts.get(0), ACROSS_RESTART)));
            note(f, receipts.get(1), receipts.get(2));
            popper.renew(receipts.get(3), ACROSS_RESTART);
        }, f -> {
            Popper popper = new Popper(f, LONG_LEASE);
            Check.equal(AckStatus.OK, popper.tryAck(notes(f).get(0)));
            popper.renew(notes(f).get(1), 1000);
            List<MessageExt> returned = popper.take(2);
            Check.sameItems(List.of("renewed after", "lapsed"), texts(returned));
            popper.expectNothing();
            for (MessageExt message : returned) {
                popper.ack(message);
            }
            Check.eventually(() -> Check.equal("4", popper.wire.call(RequestCode.QUERY_CONSUMER_OFFSET,
                "consumerGroup", f.group, "topic", f.topic, "queueId", 0).getExtFields().get("offset")));
        }));

        suite.test("timers and recalls", across("timers", f -> {
            long due = System.currentTimeMillis() + ACROSS_RESTART;
            producer().recallMessage(f.topic, Timers.sendAt(f, "recalled", due).getRecallHandle());
            Timers.sendAt(f, "kept", due + 1000);
            SendResult distant = Timers.sendAt(f, "distant", due + LONG_LEASE);
            note(f, distant.getRecallHandle(), distant.getMsgId());
        }, f -> {
            Check.equal(notes(f).get(1), producer().recallMessage(f.topic, notes(f).get(0)));
            Check.equal(List.of("kept"), texts(f.awaitStored(1)));
        }));

        suite.test("an open transaction", across("open", f -> note(f, Verdicts.prepare(f, "open")), f -> {
            Verdicts.decide(new Wire(f), f, notedHalf(f), Verdicts.COMMIT);
            Check.equal(List.of("open"), texts(f.awaitStored(1)));
        }));

        suite.oursAlone("a transaction's first verdict", across("decided", f -> {
            Verdicts.Half half = Verdicts.prepare(f, "rolled back");
            Verdicts.decide(new Wire(f), f, half, Verdicts.ROLLBACK);
            note(f, half);
        }, f -> {
            Verdicts.decide(new Wire(f), f, notedHalf(f), Verdicts.COMMIT);
            Check.equal(0L, f.send("marker").getQueueOffset());
        }));

        suite.oursAlone("lite topics, which still count towards the broker's quota of two", across("lite",
            f -> LiteTopics.send(f, "a1", "b1"), f -> {
                LiteTopics.send(f, "a2");
                Check.equal(2L,
                    api().getLiteTopicInfo(BROKER, f.topic, "a", TIMEOUT).getTopicOffset().getMaxOffset());
                Check.equal(2017,
                    Check.fails(MQBrokerException.class, () -> LiteTopics.send(f, "c1")).getResponseCode());
            }));

        suite.test("a group's settings", across("settings",
            f -> new Wire(f).createGroup(f.group, group -> group.setRetryMaxTimes(7)),
            f -> Check.equal(7,
                new Wire(f).api.getSubscriptionGroupConfig(BROKER, f.group, TIMEOUT).getRetryMaxTimes())));
    }

    private Suite.Body across(String name, Fixture.Case first, Fixture.Case second) {
        return () -> {
            try (Fixture f = new Fixture(name, name + "-group")) {
                if (before) {
                    Fixture.createTopic(f.topic, 1);
                }
                (before ? first : second).run(f);
            }
        };
    }

    private static void note(Fixture f, String... lines) throws IOException {
        Files.write(notesFile(f), List.of(lines));
    }

    private static void note(Fixture f, Verdicts.Half half) throws IOException {
        note(f, half.id(), String.valueOf(half.queueOffset()), String.valueOf(half.position()));
    }

    private static Verdicts.Half notedHalf(Fixture f) throws IOException {
        List<String> lines = notes(f);
        return new Verdicts.Half(lines.get(0), Long.parseLong(lines.get(1)), Long.parseLong(lines.get(2)));
    }

    private static List<String> notes(Fixture f) throws IOException {
        return Files.readAllLines(notesFile(f));
    }

    private static Path notesFile(Fixture f) {
        return Path.of(System.getProperty("user.home"), f.topic + ".notes");
    }
}
