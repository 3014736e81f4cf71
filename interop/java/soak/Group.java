package soak;

import harness.Check;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import soak.Flow.Fate;
import soak.Flow.Item;

/** A consumer group: what its members were given, and what was wrong with that. */
final class Group {
    static final List<Group> ALL = new ArrayList<>();
    private static final int FAULTS_KEPT = 10;

    final String name;
    /** The topic to which its messages were sent. */
    final String topic;
    private final Map<Flow, BitSet> received = new HashMap<>();
    private final List<String> faults = new ArrayList<>();
    private Predicate<Item> filter = item -> true;
    private boolean ordered;
    private int deliveries;

    Group(String name, String topic) {
        this.name = name;
        this.topic = topic;
        ALL.add(this);
    }

    Group wanting(Predicate<Item> wanted) {
        filter = wanted;
        return this;
    }

    Group inOrder() {
        ordered = true;
        return this;
    }

    /** Notes a delivery of a message that was published at this time, or earlier, by the server's clock. */
    synchronized void take(String body, long published) {
        Item item = Item.of(body);
        BitSet numbers = of(item.flow());
        deliveries++;
        require(body.endsWith(";" + item.padding()), item, "has changed");
        require(item.flow().topic.equals(topic) && filter.test(item), item, "was not asked for");
        require(item.flow().fate != Fate.ROLLED_BACK, item, "was rolled back");
        require(Math.min(published, Server.now()) >= item.due(), item, "came early");
        int before = ordered ? item.flow().before(item.number()) : -1;
        require(before < 0 || numbers.get(before), item, "came before number " + before);
        numbers.set(item.number());
    }

    /** How many acknowledged messages it has yet to get. */
    int backlog() {
        return flows().stream().mapToInt(flow -> missing(flow).cardinality()).sum();
    }

    synchronized String counts() {
        int distinct = received.values().stream().mapToInt(BitSet::cardinality).sum();
        return distinct + " messages, " + (deliveries - distinct) + " again";
    }

    synchronized void audit() {
        Check.equal(List.of(), faults);
        for (Flow flow : flows()) {
            BitSet missing = missing(flow);
            Check.that(missing.isEmpty(), missing.cardinality() + " of " + flow.name + " are lost, such as "
                + missing.stream().limit(FAULTS_KEPT).boxed().toList());
            if (flow.isWithdrawn()) {
                Check.that(!of(flow).intersects(flow.acknowledged()), "it got some of " + flow.name);
            } else {
                Check.that(!of(flow).isEmpty(), "it got none of " + flow.name);
            }
        }
    }

    private List<Flow> flows() {
        return Flow.ALL.values().stream().filter(flow -> flow.topic.equals(topic)).toList();
    }

    private synchronized BitSet missing(Flow flow) {
        BitSet owed = flow.fate == Fate.DELIVERED ? flow.acknowledged() : new BitSet();
        owed.andNot(of(flow));
        BitSet missing = new BitSet();
        owed.stream().filter(number -> filter.test(new Item(flow, number, 0))).forEach(missing::set);
        return missing;
    }

    private BitSet of(Flow flow) {
        return received.computeIfAbsent(flow, unused -> new BitSet());
    }

    private void require(boolean condition, Item item, String otherwise) {
        if (!condition && faults.size() < FAULTS_KEPT) {
            faults.add("number " + item.number() + " of " + item.flow().name + " " + otherwise);
            Main.report(name + ": " + faults.get(faults.size() - 1));
        }
    }
}
