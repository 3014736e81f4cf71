package harness;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;

/** Named cases that run side by side in one JVM, each reported on a line that interop/run counts. */
public final class Suite {
    /** Whether the server under test is Apache's. */
    public static final boolean AGAINST_APACHE = "apache".equals(System.getenv("INTEROP_AGAINST"));

    private static final boolean SMOKE = !System.getenv().getOrDefault("INTEROP_SMOKE", "").isEmpty();
    private static final Pattern ONLY = Pattern.compile(System.getenv().getOrDefault("INTEROP_ONLY", ""));
    private static final int CASE_LIMIT_SECONDS = 240;
    private static final int LINES_SHOWN = 40;
    private static final int FRAMES_SHOWN = 8;

    /** Code that fails by throwing. */
    public interface Body {
        void run() throws Exception;
    }

    private record Case(String name, Body body) { }

    private final String label;
    private final List<Case> cases = new ArrayList<>();
    private final AtomicBoolean failed = new AtomicBoolean();

    /** The label goes before each case's name, and says which client runs it. */
    public Suite(String label) {
        this.label = label;
    }

    /** A quick case, which also runs in "interop/run smoke". */
    public void smoke(String name, Body body) {
        add(name, body);
    }

    /** A case of the full run. */
    public void test(String name, Body body) {
        if (!SMOKE) {
            add(name, body);
        }
    }

    /** A case of the full run in which we differ from Apache on purpose. */
    public void oursAlone(String name, Body body) {
        test(name, AGAINST_APACHE ? null : body);
    }

    /** Runs the cases, so many at a time in the order given, and ends the JVM. */
    public void run(int atOnce) throws InterruptedException {
        ExecutorService pool = Executors.newFixedThreadPool(atOnce);
        cases.forEach(each -> pool.execute(() -> System.out.println(outcome(each))));
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.DAYS);
        // Clients leave threads and slow shutdown hooks behind.
        Runtime.getRuntime().halt(failed.get() ? 1 : 0);
    }

    private void add(String name, Body body) {
        String fullName = label + ": " + name;
        if (ONLY.matcher(fullName).find()) {
            cases.add(new Case(fullName, body));
        }
    }

    private String outcome(Case test) {
        if (test.body == null) {
            return "SKIP " + test.name + " (ours alone)";
        }
        FutureTask<Void> task = new FutureTask<>(() -> {
            test.body.run();
            return null;
        });
        Thread thread = new Thread(task, test.name);
        thread.start();
        try {
            task.get(CASE_LIMIT_SECONDS, TimeUnit.SECONDS);
            return "PASS " + test.name;
        } catch (ExecutionException thrown) {
            return failure(test, thrown.getCause());
        } catch (TimeoutException | InterruptedException stuck) {
            Throwable where = new AssertionError("still running after " + CASE_LIMIT_SECONDS + " s");
            where.setStackTrace(thread.getStackTrace());
            return failure(test, where);
        }
    }

    private String failure(Case test, Throwable thrown) {
        failed.set(true);
        StringBuilder text = new StringBuilder("FAIL " + test.name);
        for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
            cause.toString().lines().limit(LINES_SHOWN).forEach(line -> text.append("\n    ").append(line));
            List.of(cause.getStackTrace()).stream()
                .filter(frame -> frame.getModuleName() == null && !frame.getClassName().startsWith("harness."))
                .limit(FRAMES_SHOWN)
                .forEach(frame -> text.append("\n        at ").append(frame));
        }
        return text.toString();
    }
}
