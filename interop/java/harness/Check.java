package harness;

import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Assertions. */
public final class Check {
    /** How long to wait for something that must happen. Generous, since the machine may be busy. */
    public static final Duration PATIENCE = Duration.ofSeconds(90);

    private Check() { }

    /** Fails with the message unless the condition holds. */
    public static void that(boolean condition, String message) {
        if (!condition) {
            throw new AssertionError(message);
        }
    }

    /** Compares arrays by their contents, and everything else with equals. */
    public static void equal(Object expected, Object actual) {
        if (!Objects.deepEquals(expected, actual)) {
            throw new AssertionError("expected " + show(expected) + " but got " + show(actual));
        }
    }

    /** Fails unless both hold the same items equally often, in any order. */
    public static <T extends Comparable<T>> void sameItems(Collection<T> expected, Collection<T> actual) {
        equal(expected.stream().sorted().toList(), actual.stream().sorted().toList());
    }

    /** Fails unless the text has each of the parts. */
    public static void contains(String text, String... parts) {
        for (String part : parts) {
            that(text != null && text.contains(part), "expected \"" + part + "\" in: " + text);
        }
    }

    /** Returns what the body throws, which must be of this type. */
    public static <T extends Throwable> T fails(Class<T> type, Suite.Body body) {
        try {
            body.run();
        } catch (Exception thrown) {
            if (type.isInstance(thrown)) {
                return type.cast(thrown);
            }
            throw new AssertionError("expected " + type.getSimpleName(), thrown);
        }
        throw new AssertionError("expected " + type.getSimpleName() + " but nothing was thrown");
    }

    /** Repeats the body until it stops throwing; when patience runs out, its last failure stands. */
    public static void eventually(Suite.Body body) throws Exception {
        eventuallyGet(() -> {
            body.run();
            return null;
        });
    }

    /** Like {@link #eventually}, for a body with a result. */
    public static <T> T eventuallyGet(Callable<T> body) throws Exception {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (true) {
            try {
                return body.call();
            } catch (Exception | AssertionError notYet) {
                if (System.nanoTime() > deadline) {
                    throw notYet;
                }
                Thread.sleep(200);
            }
        }
    }

    /** Starts a call that is expected to wait. */
    public static <T> FutureTask<T> inBackground(Callable<T> call) {
        FutureTask<T> task = new FutureTask<>(call);
        new Thread(task).start();
        return task;
    }

    private static String show(Object value) {
        String text = Arrays.deepToString(new Object[] {value});
        return text.length() > 600 ? text.substring(1, 600) + "..." : text.substring(1, text.length() - 1);
    }
}
