package storage;

import static storage.Numbered.numbersOf;
import static storage.Numbered.upTo;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.common.message.Message;

/** Fills a small file system. The argument is the file that says how far the broker's clock is ahead. */
public final class FullDisk {
    /** So few messages lie between two timers that every segment has several. */
    private static final int TIMER_SPACING = 16;
    private static final Fixture BULK = new Fixture("bulk", "poppers");
    private static final Fixture TIMERS = new Fixture("timers", "poppers");

    private static int sent;
    private static int timers;

    private FullDisk() { }

    public static void main(String[] args) throws Exception {
        Path clock = Path.of(args[0]);
        Suite suite = new Suite("full disk");
        suite.test("sends are refused below the floor, with the cause", () -> {
            Fixture.createTopic(BULK.topic, 1);
            Fixture.createTopic(TIMERS.topic, 1);
            MQBrokerException refusal = Check.fails(MQBrokerException.class, FullDisk::fill);
            Check.contains(refusal.getErrorMessage(), "the disk is nearly full");
            Check.that(sent > 1000, "only " + sent + " messages were taken");
        });
        suite.test("groups pop and acknowledge it all, which writes more than the floor leaves", () -> {
            for (String group : new String[] {"first", "second", "third"}) {
                Check.equal(upTo(sent), Numbered.popAll(new Fixture(BULK.topic, group), sent));
            }
        });
        suite.test("no unexpired message was deleted",
            () -> Check.equal(upTo(sent), numbersOf(BULK.awaitStored(sent))));
        suite.test("sends resume unaided when messages expire, although every segment has timers", () -> {
            Files.writeString(clock, "+2h\n");
            Check.eventually(
                () -> Check.that(Fixture.reader().admin().minOffset(BULK.queue(0)) > sent * 0.9, "none expired"));
            for (int more = 0; more < sent / 2; more++) {
                Check.eventually(() -> Numbered.send(BULK, 0));
            }
        });
        suite.test("every timer fires", () -> {
            Files.writeString(clock, "+49h\n");
            Check.sameItems(Fixture.numbers(0, timers), Fixture.texts(TIMERS.awaitStored(timers)));
        });
        suite.run(1);
    }

    private static void fill() throws Exception {
        while (true) {
            if (timers <= sent / TIMER_SPACING) {
                Message timer = TIMERS.message(String.valueOf(timers));
                timer.setDelayTimeSec(TimeUnit.DAYS.toSeconds(2));
                Fixture.producer().send(timer, TIMERS.queue(0));
                timers++;
            }
            Fixture.producer().send(Numbered.message(BULK, sent), BULK.queue(0));
            sent++;
        }
    }
}
