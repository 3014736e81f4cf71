package soak;

import java.nio.charset.StandardCharsets;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.IntStream;

/** One kind of message from one protocol: its messages are numbered, and some were acknowledged. */
final class Flow {
    static final Map<String, Flow> ALL = new ConcurrentSkipListMap<>();
    /** How many message groups or lite topics an ordered flow takes in turn. */
    static final int KEYS = 8;

    /** What must become of a message. */
    enum Fate {
        /** Delivered, if it was acknowledged. */
        DELIVERED,
        /** Nothing is promised, since there is no answer. */
        ONE_WAY,
        /** Never delivered, whatever the producer heard. */
        ROLLED_BACK,
        /** Never delivered, if its recall was acknowledged. */
        RECALLED
    }

    /** What a body says. A message is due by the server's clock. */
    record Item(Flow flow, int number, long due) {
        static Item of(String body) {
            String[] parts = body.split(";");
            return new Item(ALL.get(parts[0]), Integer.parseInt(parts[1]), Long.parseLong(parts[2]));
        }

        byte[] body() {
            return (flow.name + ";" + number + ";" + due + ";" + padding()).getBytes(StandardCharsets.UTF_8);
        }

        /** Now and then long enough for the remoting client to compress. */
        String padding() {
            return "x".repeat(number % 100 == 0 ? 20_000 : 1 + number % 300);
        }

        String key() {
            return "key-" + number % KEYS;
        }

        String tag() {
            return "tag-" + number % 10;
        }

        /** The value of the property that SQL filters read. */
        int share() {
            return number % 100;
        }

        Item after(long millis) {
            return new Item(flow, number, Server.now() + millis);
        }
    }

    /** Returns once the server has acknowledged all of the items. */
    interface Sender {
        void send(List<Item> items) throws Exception;
    }

    /** The same for one. */
    interface SingleSender {
        void send(Item item) throws Exception;
    }

    final String name;
    final String topic;
    final Fate fate;
    final Loop loop;
    private final BitSet acknowledged = new BitSet();
    private int sent;

    Flow(String name, String topic, Fate fate, int pauseMillis, SingleSender sender) {
        this(name, topic, fate, pauseMillis, 1, items -> sender.send(items.get(0)));
    }

    Flow(String name, String topic, Fate fate, int pauseMillis, int batch, Sender sender) {
        this.name = name;
        this.topic = topic;
        this.fate = fate;
        this.loop = new Loop(name, pauseMillis, () -> {
            int first = take(batch);
            sender.send(IntStream.range(first, first + batch).mapToObj(n -> new Item(this, n, 0)).toList());
            acknowledge(first, first + batch);
        });
        ALL.put(name, this);
    }

    boolean isWithdrawn() {
        return fate == Fate.ROLLED_BACK || fate == Fate.RECALLED;
    }

    synchronized int sent() {
        return sent;
    }

    synchronized BitSet acknowledged() {
        return (BitSet) acknowledged.clone();
    }

    /** The last acknowledged message before this one with the same key, or a negative number. */
    synchronized int before(int number) {
        int earlier = number - KEYS;
        while (earlier >= 0 && !acknowledged.get(earlier)) {
            earlier -= KEYS;
        }
        return earlier;
    }

    private synchronized int take(int count) {
        sent += count;
        return sent - count;
    }

    private synchronized void acknowledge(int from, int to) {
        acknowledged.set(from, to);
    }
}
