package features;

import harness.Suite;

/** What came with release 5, and requests that the client library sends only when asked directly. */
public final class Main {
    private Main() { }

    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite(arguments[0]);
        // Those that wait the longest go first.
        LiteTopics.addTo(suite);
        Leases.addTo(suite);
        Pops.addTo(suite);
        OrderedPops.addTo(suite);
        Timers.addTo(suite);
        Verdicts.addTo(suite);
        Members.addTo(suite);
        Refusals.addTo(suite);
        suite.run(16);
    }
}
