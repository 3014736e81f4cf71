package proxy;

import static proxy.Fixture.onTopic;
import static proxy.Fixture.receiveOne;

import harness.Check;
import harness.Suite;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.Writer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;

/** Kills a proxy under its clients and starts it again. The arguments are a label and its command line. */
public final class Restart {
    private static Process proxy;

    private Restart() { }

    public static void main(String[] arguments) throws Exception {
        List<String> command = List.of(arguments).subList(1, arguments.length);
        Suite suite = new Suite("java, " + arguments[0]);
        suite.test("after a restart acks within their lease succeed, and clients resume", () -> {
            try {
                start(command);
                onTopic("NORMAL", f -> acrossRestart(f, command)).run();
            } finally {
                proxy.destroyForcibly().waitFor();
            }
        });
        suite.run(1);
    }

    private static void acrossRestart(Fixture f, List<String> command) throws Exception {
        CompletableFuture<Boolean> restarted = new CompletableFuture<>();
        Inbox inbox = new Inbox(delivery -> restarted.join());
        f.push(inbox);
        Admin.createGroup(Admin.group(f.group + "-simple"));
        SimpleConsumer simple = f.simple(f.group + "-simple", f.topic, FilterExpression.SUB_ALL, Fixture.WAIT);
        f.send("before");
        inbox.expectInOrder("before");
        long leasedAt = System.currentTimeMillis();
        MessageView leased = receiveOne(simple);

        proxy.destroyForcibly().waitFor();
        start(command);
        long startedAt = System.currentTimeMillis();
        restarted.complete(true);
        Check.eventually(() -> simple.ack(leased));
        Check.eventually(() -> f.send("after"));
        inbox.expectInOrder("after");
        Check.equal("after", Fixture.text(receiveOne(simple)));
        System.out.println("note: all clients had resumed after " + (System.currentTimeMillis() - startedAt) + " ms");

        // Had the push consumer's ack failed, its message would come again when the lease ends.
        Thread.sleep(Math.max(0, leasedAt + 63_000 - System.currentTimeMillis()));
        inbox.expectNoMore();
    }

    private static void start(List<String> command) throws IOException {
        proxy = new ProcessBuilder(command).redirectErrorStream(true).start();
        BufferedReader output = proxy.inputReader();
        Check.that(output.lines().anyMatch(line -> line.contains("ready")), "the proxy did not start");
        Check.inBackground(() -> output.transferTo(Writer.nullWriter()));
    }
}
