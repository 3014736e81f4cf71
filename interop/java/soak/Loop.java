package soak;

import harness.Suite;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/** One step, repeated in a thread of its own. A step may fail, since the server is often away. */
final class Loop extends Thread {
    private static final long PAUSE_AFTER_FAILURE_MILLIS = 1000;

    volatile Exception lastFailure;
    private final long pauseMillis;
    private final Suite.Body step;
    private volatile boolean stopped;

    Loop(String name, long pauseMillis, Suite.Body step) {
        super(name);
        this.pauseMillis = pauseMillis;
        this.step = step;
        setDaemon(true);
    }

    @Override
    public void run() {
        while (!stopped) {
            long pause = pauseMillis;
            try {
                step.run();
            } catch (Exception failure) {
                lastFailure = failure;
                pause = Math.max(pause, PAUSE_AFTER_FAILURE_MILLIS);
            }
            LockSupport.parkNanos(Duration.ofMillis(pause).toNanos());
        }
    }

    /** Starts it, and returns what ends it and then closes its client. */
    AutoCloseable using(AutoCloseable client) {
        start();
        return () -> {
            finish();
            client.close();
        };
    }

    void finish() throws InterruptedException {
        stopped = true;
        join();
    }
}
