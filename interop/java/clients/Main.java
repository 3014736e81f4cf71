package clients;

import harness.Suite;

/** What both the 4.9 and the 5.x Java client can do. The one argument labels the client. */
public final class Main {
    private Main() { }

    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite(arguments[0]);
        // Those that wait the longest go first.
        Retries.addTo(suite);
        Transactions.addTo(suite);
        Rebalancing.addTo(suite);
        Offsets.addTo(suite);
        Consuming.addTo(suite);
        Filters.addTo(suite);
        Sending.addTo(suite);
        Requests.addTo(suite);
        LookUps.addTo(suite);
        suite.run(16);
    }
}
