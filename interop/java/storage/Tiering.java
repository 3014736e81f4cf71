package storage;

import static clients.Fixture.reader;
import static storage.Numbered.numbersOf;
import static storage.Numbered.upTo;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import java.util.List;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;

/** One step, named by the argument, of a topic's life across a tier. The suite makes the outages. */
public final class Tiering {
    /** Sent first, and moved to the tier. */
    private static final int OLD = 1200;
    /** With those that stay on the local disk. */
    private static final int ALL = OLD + 100;

    private Tiering() { }

    public static void main(String[] args) throws Exception {
        Fixture f = new Fixture("tiered", "poppers");
        Suite suite = new Suite("tiering");
        switch (args[0]) {
            case "hanging" -> suite.test("sends go on while the tier hangs", () -> {
                Fixture.createTopic(f.topic, 1);
                send(f, 0, OLD);
            });
            case "away" -> suite.test("while the tier is away, sends go on and a read names it", () -> {
                send(f, OLD, ALL);
                Check.equal(OLD, numbersOf(reader().pull(f.queue(0), "*", OLD).getMsgFoundList()).get(0));
                Exception refusal = Check.fails(MQBrokerException.class, () -> reader().pull(f.queue(0), "*", 0));
                Check.contains(refusal.getMessage(), "the tier");
            });
            case "back" -> {
                suite.test("pulls cross the boundary", () -> Check.equal(upTo(ALL), numbersOf(f.awaitStored(ALL))));
                suite.test("pops cross the boundary", () -> Check.equal(upTo(ALL), Numbered.popAll(f, ALL)));
                suite.test("look-ups by key, id and time reach both sides", () -> lookUps(f));
            }
            default -> throw new IllegalArgumentException(args[0]);
        }
        suite.run(1);
    }

    private static void send(Fixture f, int from, int to) throws Exception {
        for (int number = from; number < to; number++) {
            Numbered.send(f, number);
        }
    }

    private static void lookUps(Fixture f) throws Exception {
        for (int number : List.of(0, OLD / 2, OLD - 1, OLD, ALL - 1)) {
            MessageExt found = reader().awaitKey(f.topic, String.valueOf(number));
            MessageExt byId = reader().admin().viewMessage(f.topic, ((MessageClientExt) found).getOffsetMsgId());
            Check.equal(List.of(number, number), numbersOf(List.of(found, byId)));

            long offset = reader().admin().searchOffset(f.queue(0), found.getStoreTimestamp());
            MessageExt byTime = reader().pull(f.queue(0), "*", offset).getMsgFoundList().get(0);
            Check.equal(found.getStoreTimestamp(), byTime.getStoreTimestamp());
        }
    }
}
