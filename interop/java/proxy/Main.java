package proxy;

import harness.Suite;

/** What Java's two clients do through a proxy. The one argument says which proxy. */
public final class Main {
    private Main() { }

    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite("java, " + arguments[0]);
        // Those that wait the longest go first.
        Consumers.addTo(suite);
        Kinds.addTo(suite);
        LiteTopics.addTo(suite);
        FirstTry.addTo(suite);
        Ingress.addTo(suite);
        suite.run(8);
    }
}
