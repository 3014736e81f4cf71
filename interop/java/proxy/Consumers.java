package proxy;

import static proxy.Fixture.WAIT;
import static proxy.Fixture.expectNothing;
import static proxy.Fixture.numbers;
import static proxy.Fixture.onTopic;
import static proxy.Fixture.receive;
import static proxy.Fixture.receiveOne;
import static proxy.Fixture.text;
import static proxy.Fixture.texts;

import harness.Check;
import harness.Suite;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;

/** Simple and push consumers: leases, filters, retries and dead letters. */
final class Consumers {
    private Consumers() { }

    static void addTo(Suite suite) {
        suite.test("a push consumer keeps a message for longer than its first lease", onTopic("NORMAL", f -> {
            CompletableFuture<Boolean> done = new CompletableFuture<>();
            Inbox inbox = new Inbox(delivery -> done.join());
            f.push(inbox);
            f.send("slow");
            inbox.expectInOrder("slow");
            Thread.sleep(70_000);
            done.complete(true);
            inbox.expectNoMore();
        }));

        suite.test("a push consumer's failure is retried and ends as a dead letter", onTopic("NORMAL", f -> {
            Admin.createGroup(Admin.retriedTwice(f.group));
            Inbox inbox = new Inbox(delivery -> false);
            f.push(inbox);
            String id = f.send("poison").getMessageId().toString();
            inbox.expectInOrder("poison", "poison#2", "poison#3");
            MessageView dead = f.deadLetter();
            Check.equal(List.of("poison", id), List.of(text(dead), dead.getMessageId().toString()));
            inbox.expectNoMore();
        }));

        suite.test("a simple consumer's unacked message comes back and ends as a dead letter", onTopic("NORMAL", f -> {
            Admin.createGroup(Admin.retriedTwice(f.group));
            SimpleConsumer consumer = f.simple();
            f.send("unwanted");
            for (int attempt = 1; attempt <= 3; attempt++) {
                MessageView message = receiveOne(consumer);
                Check.equal(attempt, message.getDeliveryAttempt());
                consumer.changeInvisibleDuration(message, Duration.ofSeconds(1));
            }
            // On Apache's brokers it is a receive that finds the message spent.
            var dead = Check.inBackground(f::deadLetter);
            while (!dead.isDone()) {
                expectNothing(consumer);
            }
            Check.equal("unwanted", text(dead.get()));
        }));

        suite.smoke("a push consumer gets the backlog and then what is new", onTopic("NORMAL", f -> {
            for (String number : numbers(40)) {
                f.send(number);
            }
            Inbox inbox = new Inbox();
            f.push(inbox);
            Check.sameItems(numbers(40), inbox.take(40));
            f.send("new");
            inbox.expectInOrder("new");
        }));

        suite.test("a message that is acked with its changed handle does not come back", onTopic("NORMAL", f -> {
            SimpleConsumer consumer = f.simple();
            f.send("once");
            MessageView message = receiveOne(consumer);
            consumer.changeInvisibleDuration(message, Duration.ofSeconds(8));
            consumer.ack(message);
            for (int i = 0; i < 3; i++) {
                expectNothing(consumer);
            }
        }));

        suite.test("a tag filter lets through only its tags", onTopic("NORMAL", f -> {
            SimpleConsumer consumer = f.simple(f.group, f.topic, new FilterExpression("Aa || paid"), WAIT);
            // "BB" has the same Java hash as "Aa".
            for (String tag : List.of("BB", "Aa", "other", "paid")) {
                f.send(f.message(tag).setTag(tag));
            }
            Check.sameItems(List.of("Aa", "paid"), texts(receive(consumer, 2)));
            expectNothing(consumer);
        }));

        suite.test("an SQL filter reads user properties", onTopic("NORMAL", f -> {
            SimpleConsumer consumer = f.simple(f.group, f.topic, sql("price > 2"), WAIT);
            for (String price : numbers(5)) {
                f.send(f.message(price).addProperty("price", price));
            }
            Check.sameItems(List.of("3", "4"), texts(receive(consumer, 2)));
            expectNothing(consumer);
        }));

        suite.oursAlone("a bad filter is refused with its cause", onTopic("NORMAL", f -> {
            SimpleConsumer consumer = f.simple(f.group, f.topic, sql("price >"), WAIT);
            Check.contains(Check.fails(ClientException.class, () -> receiveOne(consumer)).getMessage(),
                "40010", "filter_expression");
        }));
    }

    private static FilterExpression sql(String condition) {
        return new FilterExpression(condition, FilterExpressionType.SQL92);
    }
}
