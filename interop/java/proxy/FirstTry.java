package proxy;

import static proxy.Fixture.LEASE;
import static proxy.Fixture.numbers;
import static proxy.Fixture.onTopic;
import static proxy.Fixture.receiveOne;
import static proxy.Fixture.texts;
import static proxy.Fixture.withNothing;

import harness.Check;
import harness.Suite;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.java.impl.producer.SendReceiptImpl;
import org.apache.rocketmq.client.java.message.MessageViewImpl;

/** What someone does in the first ten minutes, with nothing set up. */
final class FirstTry {
    private static final Duration LONG_WAIT = Duration.ofSeconds(20);

    private FirstTry() { }

    static void addTo(Suite suite) {
        suite.oursAlone("a receive that began before its topic existed gets the first message", withNothing(f ->
            wake(f, f.simple(f.group, f.topic, FilterExpression.SUB_ALL, LONG_WAIT), 1, "the first message")));

        suite.oursAlone("a push consumer started before its topic exists gets the first message", withNothing(f -> {
            Inbox inbox = new Inbox();
            f.push(inbox);
            Thread.sleep(2000);
            f.send("first");
            inbox.expectInOrder("first");
        }));

        suite.oursAlone("a waiting receive is woken whichever queue and broker gets the message", onTopic("NORMAL", f ->
            wake(f, f.simple(f.group, f.topic, FilterExpression.SUB_ALL, LONG_WAIT), 12, "a later message")));

        if (!Admin.ON_APACHE) {
            suite.oursAlone("a new group consumes a message group in order", withNothing(f -> {
                for (String number : numbers(30)) {
                    f.send(f.message(number).setMessageGroup("order-1"));
                }
                // Were two handed out at once, these pauses would reorder them.
                Inbox finished = new Inbox();
                f.push(new Inbox(delivery -> {
                    LockSupport.parkNanos(ThreadLocalRandom.current().nextInt(20_000_000));
                    finished.add(delivery);
                    return true;
                }));
                Check.equal(numbers(30), finished.take(30));
            }));
        }

        suite.oursAlone("a client that comes through a forwarded port is sent to no other", withNothing(f -> {
            int port = f.own(forwardToProxy()).getLocalPort();
            f.endpoints = "localhost:" + port;
            SendReceiptImpl sent = (SendReceiptImpl) f.send("through");
            MessageViewImpl read = (MessageViewImpl) receiveOne(f.simple());
            Check.equal(List.of(f.endpoints, f.endpoints),
                List.of(sent.getEndpoints().getGrpcTarget(), read.getEndpoints().getGrpcTarget()));
        }));
    }

    /** Sends messages one by one, each to a receive that is already waiting, and notes the longest delay. */
    private static void wake(Fixture f, SimpleConsumer consumer, int count, String what) throws Exception {
        f.producer();
        long longest = 0;
        for (String number : numbers(count)) {
            var waiting = consumer.receiveAsync(1, LEASE);
            Thread.sleep(count == 1 ? 2000 : 300);
            f.send(number);
            long sentAt = System.nanoTime();
            List<MessageView> read = waiting.get();
            longest = Math.max(longest, System.nanoTime() - sentAt);
            Check.equal(List.of(number), texts(read));
        }
        System.out.println("note: " + what + " reached a waiting receive within " + longest / 1_000_000 + " ms");
    }

    private static ServerSocket forwardToProxy() throws IOException {
        ServerSocket listener = new ServerSocket(0, 16, InetAddress.getLoopbackAddress());
        URI proxy = URI.create("tcp://" + Fixture.GRPC);
        Check.inBackground(() -> {
            while (true) {
                Socket near = listener.accept();
                Socket far = new Socket(proxy.getHost(), proxy.getPort());
                Check.inBackground(() -> near.getInputStream().transferTo(far.getOutputStream()));
                Check.inBackground(() -> far.getInputStream().transferTo(near.getOutputStream()));
            }
        });
        return listener;
    }
}
