package proxy;

import harness.Check;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.MessageListener;
import org.apache.rocketmq.client.apis.message.MessageView;

/** What a listener has been handed, in order. A message is its text, with "#n" after it on attempt n > 1. */
final class Inbox implements MessageListener {
    private final BlockingQueue<String> arrived = new LinkedBlockingQueue<>();
    private final Predicate<String> accepts;

    Inbox() {
        this(delivery -> true);
    }

    Inbox(Predicate<String> accepts) {
        this.accepts = accepts;
    }

    @Override
    public ConsumeResult consume(MessageView message) {
        int attempt = message.getDeliveryAttempt();
        String delivery = Fixture.text(message) + (attempt == 1 ? "" : "#" + attempt);
        add(delivery);
        return accepts.test(delivery) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
    }

    void add(String delivery) {
        arrived.add(delivery);
    }

    List<String> take(int count) throws InterruptedException {
        List<String> taken = new ArrayList<>();
        while (taken.size() < count) {
            String next = arrived.poll(Check.PATIENCE.toSeconds(), TimeUnit.SECONDS);
            Check.that(next != null, "expected " + count + " messages but got " + taken);
            taken.add(next);
        }
        return taken;
    }

    void expectInOrder(String... deliveries) throws InterruptedException {
        Check.equal(List.of(deliveries), take(deliveries.length));
    }

    void expectNoMore() throws InterruptedException {
        Check.equal(null, arrived.poll(3, TimeUnit.SECONDS));
    }
}
