package dubbo;

import dubbo.api.Billing;
import dubbo.api.Item;
import dubbo.api.Publisher;
import harness.Check;
import harness.Suite;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.dubbo.common.Version;
import org.apache.dubbo.rpc.RpcContext;

/** Apache Dubbo at both ends of the bridge that interop/suites/bridge sets up. Arguments: BRIDGE_PORT JAVA_PORT. */
public final class Bridged implements Billing {
    private final BlockingQueue<String> calls = new LinkedBlockingQueue<>();

    public static void main(String[] arguments) throws Exception {
        Bridged billing = new Bridged();
        Publisher publisher = Dubbo.refer(Integer.parseInt(arguments[0]), Publisher.class, reference -> { });
        Suite suite = new Suite("bridge with Dubbo " + Version.getVersion());

        suite.smoke("a message waits for its provider, and arrives with its id and properties", () -> {
            // Before 3.3, Dubbo cannot serialize the JDK's immutable maps.
            String id = publisher.publish("orders", bytes("café"), new HashMap<>(Map.of("TAGS", "paid")));
            Dubbo.export(Integer.parseInt(arguments[1]), Billing.class, billing, null);
            billing.expect("café paid 1 " + id);
        });
        suite.smoke("an exception is retried in order, and ends as a dead letter", () -> {
            Map<String, String> group = new HashMap<>(Map.of("__SHARDINGKEY", "ada", "TAGS", "t"));
            String failing = publisher.publish("orders", bytes("failing"), group);
            String good = publisher.publish("orders", bytes("good"), group);
            billing.expect("failing t 1 " + failing);
            billing.expect("failing t 2 " + failing);
            billing.expect("good t 1 " + good, "dead failing");
        });
        suite.smoke("JSON becomes the provider's class, and a listed exception ends the retries", () -> {
            publisher.publish("items", bytes("{\"label\": \"cup\", \"price\": 2.40}"));
            billing.expect("cup 2.40");
            publisher.publish("items", bytes("{}"));
            billing.expect("null null", "dead {}");
        });
        suite.smoke("a topic that is not listed is refused", () -> Check.contains(
            Check.fails(IllegalArgumentException.class, () -> publisher.publish("secrets", bytes("x"))).getMessage(),
            "does not publish to the topic secrets"));
        suite.run(1);
    }

    @Override
    @SuppressWarnings("deprecation")
    public void charge(byte[] body, Map<String, String> properties) {
        String text = new String(body, StandardCharsets.UTF_8);
        RpcContext call = RpcContext.getContext();
        calls.add(String.join(" ", text, properties.get("TAGS"),
            call.getAttachment("rocketmq-attempt"), call.getAttachment("rocketmq-id")));
        if ("failing".equals(text)) {
            throw new IllegalStateException("out of milk");
        }
    }

    @Override
    public Item book(Item item) {
        calls.add(item.label + " " + item.price);
        if (item.label == null) {
            throw new IllegalArgumentException("an item needs a label");
        }
        return item;
    }

    @Override
    public void mourn(String deadLetter) {
        calls.add("dead " + deadLetter);
    }

    /** The next calls are these, in any order. */
    private void expect(String... expected) throws InterruptedException {
        String[] found = new String[expected.length];
        for (int i = 0; i < found.length; i++) {
            found[i] = String.valueOf(calls.poll(Check.PATIENCE.toSeconds(), TimeUnit.SECONDS));
        }
        Check.sameItems(List.of(expected), List.of(found));
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }
}
