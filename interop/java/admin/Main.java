package admin;

import harness.Suite;

/** Apache's mqadmin. Cases run one at a time, because some change the whole cluster. */
public final class Main {
    private Main() { }

    public static void main(String[] arguments) throws Exception {
        Suite suite = new Suite("mqadmin");
        Traffic traffic = new Traffic();
        MessageCommands.addTo(suite, traffic);
        TopicCommands.addTo(suite);
        GroupCommands.addTo(suite, traffic);
        LiteCommands.addTo(suite);
        LibraryCalls.addTo(suite, traffic);
        ClusterCommands.addTo(suite);
        suite.run(1);
    }
}
