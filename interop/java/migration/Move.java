package migration;

import clients.Fixture;
import harness.Check;
import harness.Suite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Phaser;
import java.util.stream.LongStream;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.remoting.exception.RemotingException;

/**
 * Cases with a step on Apache's broker, "before", and one on ours, "after", which serves the imported store. The
 * first leaves notes for the second. The arguments are the step, a label, and the folder that holds the store.
 */
public final class Move {
    /** How long what must be pending when Apache's broker stops is put off, in milliseconds. */
    public static final long PENDING = 45_000;

    private final Suite suite;
    private final boolean before;
    private final Path folder;
    private final CountDownLatch aged = new CountDownLatch(1);
    private final Phaser stages = new Phaser();

    public Move(String[] arguments) {
        before = arguments[0].equals("before");
        suite = new Suite(arguments[1] + ", " + arguments[0]);
        folder = Path.of(arguments[2]);
    }

    /** A case on a topic and a group of this name. */
    public void test(String title, String name, Fixture.Case first, Fixture.Case second) {
        test(title, name, first, f -> { }, second);
    }

    /** The same, with a step that is taken just before Apache's broker stops. */
    public void test(String title, String name, Fixture.Case first, Fixture.Case last, Fixture.Case second) {
        stages.register();
        add(title, name, f -> {
            try {
                aged.await();
                Fixture.createTopic(f.topic, 1);
                first.run(f);
                stages.arriveAndAwaitAdvance();
                last.run(f);
            } finally {
                stages.arriveAndDeregister();
            }
        }, second);
    }

    /** A case that writes before all others, to the file that the suite removes as retention would. */
    void first(String title, String name, Fixture.Case first, Fixture.Case second) {
        add(title, name, f -> {
            try {
                first.run(f);
            } finally {
                aged.countDown();
            }
        }, second);
    }

    /** Runs the cases, and sends until Apache's broker is gone. */
    public void run() throws InterruptedException {
        stages.register();
        add("every acknowledged send of a broker that was stopped under load", "load", f -> {
            stages.arriveAndAwaitAdvance();
            stages.arriveAndAwaitAdvance();
            Fixture.createTopic(f.topic, 1);
            note(f, sendUntilRefused(f), System.currentTimeMillis());
        }, f -> {
            int acknowledged = Integer.parseInt(notes(f).get(0));
            Check.equal(Fixture.numbers(0, acknowledged),
                Fixture.texts(f.awaitStored(acknowledged).subList(0, acknowledged)));
        });
        suite.run(32);
    }

    public void note(Fixture f, Object... lines) throws IOException {
        Files.write(folder.resolve(f.topic + ".notes"), List.of(lines).stream().map(String::valueOf).toList());
    }

    public List<String> notes(Fixture f) throws IOException {
        return Files.readAllLines(folder.resolve(f.topic + ".notes"));
    }

    /** Waits until Apache's broker, which does so every second, has saved its state. */
    public void awaitSaved() throws Exception {
        for (int round = 0; round < 2; round++) {
            long now = System.currentTimeMillis();
            for (String files : List.of("*onsumerOffset.json", "delayOffset.json")) {
                Check.eventually(() -> Check.that(savedAt(files) > now, files + " has not been saved"));
            }
        }
    }

    private long savedAt(String files) throws IOException {
        LongStream.Builder times = LongStream.builder();
        try (var found = Files.newDirectoryStream(folder.resolve("apache/config"), files)) {
            found.forEach(file -> times.add(file.toFile().lastModified()));
        }
        return times.build().max().orElse(0);
    }

    private void add(String title, String name, Fixture.Case first, Fixture.Case second) {
        suite.test(title, () -> {
            try (Fixture f = new Fixture(name, name + "-group")) {
                (before ? first : second).run(f);
            }
        });
    }

    private static int sendUntilRefused(Fixture f) throws Exception {
        for (int sent = 0; ; sent++) {
            try {
                Fixture.producer().send(f.message(String.valueOf(sent)), 3000);
            } catch (MQBrokerException | MQClientException | RemotingException refused) {
                if (sent > 200) {
                    return sent;
                }
                throw refused;
            }
            if (sent == 200) {
                System.out.println("under load");
            }
            Thread.sleep(sent > 200 ? 2 : 0);
        }
    }
}
