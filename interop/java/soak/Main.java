package soak;

import harness.Check;
import harness.Suite;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.ToLongFunction;
import java.util.logging.LogManager;
import soak.Server.Usage;

/** Runs the traffic through the lives of the server, whose command is the arguments, and audits it. */
public final class Main {
    /** For one request, in milliseconds. */
    static final int TIMEOUT = 20_000;
    /** How far ahead a timer is that will be recalled, by the server's clock. */
    static final long RECALL_MILLIS = 120_000;

    private static final Duration LENGTH =
        Duration.ofMinutes(Long.parseLong(System.getenv().getOrDefault("SOAK_MINUTES", "60")));
    /** The lives of the server, in hundredths of the whole. By the long one, retention has set in. */
    private static final int[] LIVES = {3, 7, 1, 9, 4, 6, 5, 50, 2, 6, 3, 4};
    private static final int LONG_LIFE = 50;
    private static final Duration SAMPLE_PERIOD = Duration.ofSeconds(5);
    private static final int SAMPLES_PER_REPORT = 12;
    private static final Duration CATCHING_UP = Duration.ofMinutes(5);
    private static final Map<String, String> TOPICS = Map.of("plain", "NORMAL", "bulk", "NORMAL", "poison", "NORMAL",
        "fifo", "FIFO", "delayed", "DELAY", "transactions", "TRANSACTION", "lite", "LITE", "priority", "PRIORITY");
    private static final long BEGAN = System.nanoTime();

    private Main() { }

    public static void main(String[] command) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        // The gRPC client prints a stack trace for each ack that ends after its consumer has closed.
        LogManager.getLogManager().reset();
        Server server = new Server(List.of(command));
        server.start();
        startTraffic();
        AtomicInteger replaced = new AtomicInteger();
        AtomicInteger turn = new AtomicInteger();
        Loop turnover = new Loop("turnover", 10_000, () -> {
            Seat.ALL.get(turn.getAndIncrement() % Seat.ALL.size()).replace();
            replaced.incrementAndGet();
        });
        turnover.start();

        List<Usage> longLife = new ArrayList<>();
        for (int life : LIVES) {
            List<Usage> samples = watch(server, LENGTH.multipliedBy(life).dividedBy(100));
            if (life == LONG_LIFE) {
                longLife.addAll(samples);
            }
            server.kill();
            server.start();
            report("killed, and started again");
        }
        turnover.finish();
        catchUp(server);
        server.kill();
        audit(longLife, replaced.get());
    }

    /** From 10 s to 2 minutes of the server's. */
    static long delay(Flow.Item item) {
        return 10_000 + item.number() * 7919L % 110_000;
    }

    static void report(String text) {
        long seconds = Duration.ofNanos(System.nanoTime() - BEGAN).toSeconds();
        System.out.printf("%3d:%02d %s%n", seconds / 60, seconds % 60, text);
    }

    private static void startTraffic() throws Exception {
        for (Map.Entry<String, String> topic : TOPICS.entrySet()) {
            Admin.createTopic(topic.getKey(), topic.getValue());
        }
        Remoting.addFlows();
        Grpc.addFlows();
        Remoting.addGroups();
        Grpc.addGroups();
        Flow.ALL.values().forEach(flow -> flow.loop.start());
        report(Flow.ALL.size() + " kinds of message flow to " + Group.ALL.size() + " groups");
    }

    private static List<Usage> watch(Server server, Duration time) throws Exception {
        List<Usage> samples = new ArrayList<>();
        long end = System.nanoTime() + time.toNanos();
        while (System.nanoTime() < end) {
            Thread.sleep(SAMPLE_PERIOD.toMillis());
            samples.add(server.usage());
            if (samples.size() % SAMPLES_PER_REPORT == 0) {
                report(progress() + ", " + samples.get(samples.size() - 1));
            }
        }
        return samples;
    }

    private static String progress() {
        int acknowledged = Flow.ALL.values().stream().mapToInt(flow -> flow.acknowledged().cardinality()).sum();
        Group last = Collections.max(Group.ALL, Comparator.comparingInt(Group::backlog));
        return acknowledged + " sent, " + last.name + " is owed " + last.backlog();
    }

    /** Stops sending, and waits until what was recalled would have come and what is owed has. */
    private static void catchUp(Server server) throws Exception {
        for (Flow flow : Flow.ALL.values()) {
            Check.inBackground(() -> {
                flow.loop.finish();
                return null;
            });
        }
        for (Flow flow : Flow.ALL.values()) {
            flow.loop.join();
        }
        long end = System.nanoTime() + CATCHING_UP.toNanos();
        watch(server, Duration.ofMillis(RECALL_MILLIS / Server.PACE).plus(SAMPLE_PERIOD));
        while (System.nanoTime() < end && Group.ALL.stream().anyMatch(group -> group.backlog() > 0)) {
            watch(server, SAMPLE_PERIOD);
        }
    }

    private static void audit(List<Usage> longLife, int replaced) throws InterruptedException {
        Suite suite = new Suite("soak");
        for (Flow flow : Flow.ALL.values()) {
            int acknowledged = flow.acknowledged().cardinality();
            suite.test(flow.name + " flowed: " + acknowledged + " of " + flow.sent(), () ->
                Check.that(acknowledged > flow.sent() / 2, "the last failure: " + flow.loop.lastFailure));
        }
        for (Group group : Group.ALL) {
            suite.test(group.name + " got what it was owed: " + group.counts(), group::audit);
        }
        suite.test("clients came and went: " + replaced, () -> Check.that(replaced > 0, "none did"));
        if (LENGTH.compareTo(Server.RETENTION.multipliedBy(3)) < 0) {
            System.out.println("SKIP soak: too short for anything to level off");
        } else {
            levelsOff(suite, "memory in KiB", longLife, Usage::memoryKib);
            levelsOff(suite, "open files", longLife, Usage::files);
            levelsOff(suite, "disk in KiB", longLife, Usage::diskKib);
        }
        suite.run(1);
    }

    /** The last third of the long life may use a tenth more than the middle one, by their medians. */
    private static void levelsOff(Suite suite, String what, List<Usage> life, ToLongFunction<Usage> measure) {
        int third = life.size() / 3;
        List<Long> medians = List.of(0, third, 2 * third).stream().map(from ->
            life.subList(from, from + third).stream().mapToLong(measure).sorted().toArray()[third / 2]).toList();
        suite.test("the level of " + what + " holds: " + medians, () ->
            Check.that(medians.get(2) <= medians.get(1) * 1.1, "it still grows"));
    }
}
