package soak;

import harness.Check;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** The place of one client, which is replaced now and then by a new one with connections of its own. */
final class Seat<T> {
    static final List<Seat<?>> ALL = new ArrayList<>();

    /** How a client leaves. */
    interface Leave<T> {
        void close(T client) throws Exception;
    }

    private final Callable<T> join;
    private final Leave<T> leave;
    private volatile T client;

    Seat(Callable<T> join, Leave<T> leave) throws Exception {
        this.join = join;
        this.leave = leave;
        this.client = Check.eventuallyGet(join);
        ALL.add(this);
    }

    static <T extends AutoCloseable> Seat<T> of(Callable<T> join) throws Exception {
        return new Seat<>(join, AutoCloseable::close);
    }

    T client() {
        return client;
    }

    /** The two overlap for a while, so that a group is shared out twice. */
    void replace() throws Exception {
        T former = client;
        client = join.call();
        Check.inBackground(() -> {
            Thread.sleep(5000);
            leave.close(former);
            return null;
        });
    }
}
